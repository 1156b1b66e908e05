"""A small convolutional network in PyTorch: python pytorch_cnn.py TABLE

Install PyTorch yourself. For another network, replace the layers in `build`.
"""

import sys

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import edgedetect


class SmallCnn(edgedetect.Architecture):
    def build(self, inputs, classes, seed):
        torch.manual_seed(seed)
        self.layers = nn.Sequential(
            nn.Unflatten(1, (1, inputs)),
            nn.Conv1d(1, 8, kernel_size=3, padding=1),
            nn.ReLU(),
            nn.Conv1d(8, 8, kernel_size=3, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(8 * inputs, classes),
        )
        return parameters_to_vector(self.layers.parameters()).detach().numpy()

    def forward(self, weights, inputs):
        vector_to_parameters(torch.tensor(weights), self.layers.parameters())
        return self.layers(torch.tensor(inputs))

    def logits(self, weights, inputs):
        with torch.no_grad():
            return self.forward(weights, inputs).numpy()

    def gradient(self, weights, inputs, loss_gradient):
        logits = self.forward(weights, inputs)
        error = torch.tensor(loss_gradient(logits.detach().numpy()))
        parts = torch.autograd.grad(logits, list(self.layers.parameters()), error)
        return torch.cat([part.ravel() for part in parts]).numpy()


if __name__ == "__main__":
    result = edgedetect.simulate(sys.argv[1], architecture=SmallCnn(), clients=5, rounds=40)
    print(f"accuracy {result.scores.accuracy:.3f}, {result.parameters} parameters")
