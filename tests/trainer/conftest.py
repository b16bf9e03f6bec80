from leafid_trainer.networks.backend import load_keras

load_keras()
