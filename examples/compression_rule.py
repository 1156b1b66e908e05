"""A compression rule on real daemons: python compression_rule.py TABLE FOLDER"""

import sys

import numpy as np

import edgedetect

ENTRY = np.dtype([("index", "<u4"), ("value", "<f2")])


class LargestValues(edgedetect.Compression):
    def encode(self, update, client, this_round):
        client.residual += update
        indices = np.argsort(-np.abs(client.residual))[: this_round.parameters // 20]
        entries = np.rec.fromarrays([indices, client.residual[indices]], dtype=ENTRY)
        client.residual[indices] -= entries["value"]
        return entries.tobytes()

    def decode(self, payload, this_round):
        entries = np.frombuffer(payload, ENTRY)
        return np.bincount(entries["index"], entries["value"], this_round.parameters)


if __name__ == "__main__":
    options = {"compression": LargestValues(), "encryption": "none", "clients": 3, "rounds": 20}
    print(edgedetect.experiment(sys.argv[1], sys.argv[2], **options).report)
