"""`python -m pipeline.kernels` compiles every kernel into the cache, so that no run waits."""

import pkgutil
from importlib import import_module

from pipeline.kernels import compiled
from pipeline.kernels.compiled.jit import Kernel, cache_folder

for module in pkgutil.iter_modules(compiled.__path__, f"{compiled.__name__}."):
    for member in vars(import_module(module.name)).values():
        if isinstance(member, Kernel):
            member.compile()
print(f"The compiled kernels are in {cache_folder()}.")
