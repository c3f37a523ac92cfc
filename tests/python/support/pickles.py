"""A pickle round trip that admits only public gridscan classes and numpy."""

import io
import pickle


class PlainUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        assert module == "gridscan" or module.split(".")[0] == "numpy", f"{module}.{name}"
        return super().find_class(module, name)


def round_trip_pickle(value):
    return PlainUnpickler(io.BytesIO(pickle.dumps(value))).load()
