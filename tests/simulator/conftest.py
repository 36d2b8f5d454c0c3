import json
from pathlib import Path

import numpy as np
import pytest
from pymmcore_plus.experimental.unicore import UniMMCore

CONFIG = Path(__file__).parents[2] / "hardware_configs" / "simulated.cfg"


class Bench:
    """The simulated devices, driven by nothing but core calls."""

    def __init__(self, **properties):
        self.core = UniMMCore()
        self.core.loadSystemConfiguration(CONFIG)
        self.set(**{"TimeScale": 0, "SensorWidth": 336, "SensorHeight": 256} | properties)
        self.core.setShutterOpen(True)

    def set(self, **properties):
        for name, value in properties.items():
            self.core.setProperty("Scene", name, value)

    def get(self, name):
        return self.core.getProperty("Scene", name)

    def json(self, name):
        return json.loads(self.get(name))

    def stripes(self, third, period=12):
        shape = self.core.getSLMHeight("SLM"), self.core.getSLMWidth("SLM")
        wave = np.cos(2 * np.pi * (np.arange(shape[1]) / period + third / 3))
        return np.broadcast_to(np.rint(127.5 * (1 + wave)).astype(np.uint8), shape)

    def show(self, image):
        self.core.setSLMImage("SLM", np.broadcast_to(np.uint8(image), self.stripes(0).shape))
        self.core.displaySLMImage("SLM")

    def snap(self, image=None):
        """Counts above the dark level."""
        if image is not None:
            self.show(image)
        self.core.snapImage()
        return self.core.getImage() - self.get("DarkCounts")

    def triplet(self, period=12):
        return np.array([self.snap(self.stripes(n, period)) for n in range(3)])

    def sequence(self):
        self.core.loadSLMSequence("SLM", [self.stripes(n) for n in range(3)])
        self.core.startSLMSequence("SLM")
        self.core.startSequenceAcquisition(3, 0, True)
        while self.core.isSequenceRunning():
            pass
        self.core.stopSLMSequence("SLM")
        frames = [self.core.popNextImage() for _ in range(self.core.getRemainingImageCount())]
        return np.array(frames) - self.get("DarkCounts")


@pytest.fixture
def bench():
    made = []

    def make(**properties):
        made.append(Bench(**properties))
        return made[-1]

    yield make
    for one in made:
        one.core.unloadAllDevices()


@pytest.fixture
def plain_section():
    """The paper's formula."""
    return lambda frames: (
        np.sqrt(2 * (np.float64(frames - np.roll(1.0 * frames, 1, 0)) ** 2).sum(0)) / 3
    )
