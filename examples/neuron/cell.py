"""A NEURON cell with one excitatory and one shunting synapse."""

from neuron import h


class Cell:
    """Built once in each worker, because NEURON's objects cannot be sent between processes."""

    def __init__(self, duration=30.0):
        self.duration = duration
        self.soma = h.Section(name="soma")
        self.soma.L = self.soma.diam = 20
        self.soma.insert("pas")
        self.soma.g_pas, self.soma.e_pas = 1e-4, -65
        self.excitation = h.AlphaSynapse(self.soma(0.5))
        self.excitation.onset, self.excitation.tau, self.excitation.e = 5, 2, 0
        self.inhibition = h.AlphaSynapse(self.soma(0.5))
        self.inhibition.tau, self.inhibition.e = 4, -65
        self.voltage = h.Vector().record(self.soma(0.5)._ref_v)
        self.solver = h.ParallelContext()
        self.solver.set_maxstep(10)

    def __call__(self, g_excitation, g_inhibition, delay):
        self.excitation.gmax = g_excitation
        self.inhibition.gmax = g_inhibition
        self.inhibition.onset = self.excitation.onset + delay
        h.finitialize(-65)
        self.solver.psolve(self.duration)
        return {"depolarization": self.voltage.mean() + 65}
