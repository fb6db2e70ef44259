import sys

from recording.arrays import ExchangeArray

import drydock

assert drydock.__file__.startswith(sys.prefix)
assert drydock.load("hello.dock", weights="hello.safetensors").forward(ExchangeArray(3)).shape == (2,)
