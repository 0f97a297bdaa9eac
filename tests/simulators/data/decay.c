/* x' = -n k x from x = 1, as an FMI 2.0 model-exchange unit. k and x are real references 0 and 1. */
#include <stdlib.h>
#include <string.h>

typedef struct { double real[2]; int n; } Model;
#define NOTHING(name) int fmi2##name() { return 0; }

void *fmi2Instantiate() { Model *m = malloc(sizeof *m); *m = (Model){{1, 1}, 1}; return m; }
void fmi2FreeInstance(Model *m) { free(m); }
int fmi2SetReal(Model *m, unsigned *at, size_t n, double *x) { while (n--) m->real[at[n]] = x[n]; return 0; }
int fmi2GetReal(Model *m, unsigned *at, size_t n, double *x) { while (n--) x[n] = m->real[at[n]]; return 0; }
int fmi2SetInteger(Model *m, unsigned *at, size_t n, int *x) { m->n = *x; return 0; }
int fmi2SetContinuousStates(Model *m, double *x) { m->real[1] = *x; return 0; }
int fmi2GetContinuousStates(Model *m, double *x) { *x = m->real[1]; return 0; }
int fmi2GetDerivatives(Model *m, double *x) { *x = -m->n * m->real[0] * m->real[1]; return 0; }
int fmi2GetNominalsOfContinuousStates(Model *m, double *x) { *x = 1; return 0; }
int fmi2NewDiscreteStates(Model *m, int *flags) { memset(flags, 0, 5 * sizeof *flags); return 0; }
NOTHING(GetTypesPlatform) NOTHING(GetVersion) NOTHING(SetDebugLogging) NOTHING(SetupExperiment)
NOTHING(EnterInitializationMode) NOTHING(ExitInitializationMode) NOTHING(Terminate) NOTHING(Reset)
NOTHING(GetInteger) NOTHING(GetBoolean) NOTHING(GetString) NOTHING(SetBoolean) NOTHING(SetString)
NOTHING(GetFMUstate) NOTHING(SetFMUstate) NOTHING(FreeFMUstate) NOTHING(SerializedFMUstateSize)
NOTHING(SerializeFMUstate) NOTHING(DeSerializeFMUstate) NOTHING(GetDirectionalDerivative) NOTHING(SetTime)
NOTHING(EnterEventMode) NOTHING(EnterContinuousTimeMode) NOTHING(CompletedIntegratorStep)
NOTHING(GetEventIndicators)
