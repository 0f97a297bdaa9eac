"""A tank that fills through a valve. Pressure and opening interact; the rain only adds."""

from pythonfmu import Fmi2Causality, Fmi2Slave, Fmi2Variability, Real


class Tank(Fmi2Slave):
    def __init__(self, **keys):
        super().__init__(**keys)
        self.pressure, self.opening, self.rain, self.level = 1.0, 0.5, 0.0, 0.0
        for name in ("pressure", "opening", "rain"):
            self.register_variable(
                Real(name, causality=Fmi2Causality.parameter, variability=Fmi2Variability.fixed)
            )
        self.register_variable(Real("level", causality=Fmi2Causality.output))

    def do_step(self, current_time, step_size):
        if self.pressure < 0:
            raise ValueError("the pressure is negative")
        self.level += step_size * (self.opening * self.pressure**0.5 + self.rain)
        return True
