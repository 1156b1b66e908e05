"""Print the CPU seconds that HEU takes to encrypt so many packed plaintexts."""

import secrets
import statistics
import sys
import time

from heu import phe

if __name__ == "__main__":
    bits, plaintexts, repeats = map(int, sys.argv[1:])
    schema = phe.SchemaType.ZPaillier
    encryptor, seconds = phe.setup(schema, bits).encryptor(), []
    for _ in range(repeats):
        numbers = [secrets.randbits(bits - 48) for _ in range(plaintexts)]
        start = time.process_time()
        for number in numbers:
            encryptor.encrypt(phe.Plaintext(schema, number)).serialize()
        seconds.append(time.process_time() - start)
    print(statistics.median(seconds))
