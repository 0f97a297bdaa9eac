"""A stochastic SIR epidemic, simulated event by event, in which a shared seed couples nearby runs."""

import numpy as np

POPULATION = 1000


def final_size(beta: float, gamma: float, immune: float = 0.0, infected: int = 5, seed: int = 0) -> float:
    """The share of the population that is ever infected.

    `beta` and `gamma` are the rates of transmission and recovery, `immune` is the share of the others who
    cannot be infected, and `infected` is the number of first cases. Large outbreaks need
    beta × (1 − immune) > gamma.

    This is Gillespie's process in its next-reaction form. Each reaction has its own random stream: a list
    of waits, which it uses up at its current rate. The k-th infection and the k-th recovery thus draw the
    same numbers whatever the parameters, so two runs with one seed differ by little but their parameters.
    """
    infection_waits, recovery_waits = (
        np.random.default_rng(seed).exponential(size=(2, POPULATION + 1)).tolist()
    )
    susceptible, cases = round((POPULATION - infected) * (1 - immune)), infected
    to_infection, to_recovery = infection_waits.pop(), recovery_waits.pop()
    while infected and susceptible and beta:
        infection_rate, recovery_rate = beta * susceptible * infected / POPULATION, gamma * infected
        if to_infection * recovery_rate < to_recovery * infection_rate:
            to_recovery -= recovery_rate * to_infection / infection_rate
            to_infection = infection_waits.pop()
            susceptible, infected, cases = susceptible - 1, infected + 1, cases + 1
        else:
            to_infection -= infection_rate * to_recovery / recovery_rate
            to_recovery = recovery_waits.pop()
            infected -= 1
    return cases / POPULATION
