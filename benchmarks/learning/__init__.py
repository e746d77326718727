"""Learning from data, against pyAgrum, pgmpy and R's bnlearn."""
