import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from marginscope.calibration.bead_fitting import sphere_profile
from marginscope.calibration.beads import measure_beads
from marginscope.errors import InputError


def phantom(diameter_px, fwhm_px, *, lone=16, pairs=4, snr=40, seed=0, pixels_average=True):
    """Chords through spheres on a fine grid, blurred, sampled, and put on a sloping background."""
    rng = np.random.default_rng(seed)
    pitch, across = 2.6 * diameter_px + 3 * fwhm_px + 5, int(np.ceil(np.sqrt(lone + pairs)))
    side, fine = int(pitch * (across + 0.5)), int(np.clip(40 // diameter_px, 1, 9)) | 1
    centres = []
    for count, site in enumerate(rng.permutation(across**2)[: lone + pairs]):
        centre = (np.array(divmod(site, across)) + rng.uniform(0.65, 0.85, 2)) * pitch
        angle = rng.uniform(0, np.pi)
        half = np.array([np.cos(angle), np.sin(angle)]) * diameter_px / 2
        centres += [centre] if count < lone else [centre + half, centre - half]
    image, radius = np.zeros((side * fine,) * 2, np.float32), diameter_px / 2 * fine
    for centre in np.array(centres) * fine:
        window = tuple(slice(int(at - radius - 1), int(at + radius + 2)) for at in centre)
        rows, columns = np.ogrid[window]
        squares = radius**2 - (rows - centre[0]) ** 2 - (columns - centre[1]) ** 2
        image[window] += np.sqrt(squares.clip(0)) * rng.uniform(0.8, 1.2)
    image = cv2.GaussianBlur(image, (0, 0), fwhm_px / 2.3548 * fine)
    blocks = image.reshape(side, fine, side, fine)
    image = blocks.mean(axis=(1, 3)) if pixels_average else blocks[:, fine // 2, :, fine // 2]
    light = 1000 * image / image.max() + np.linspace(150, 300, side)
    noise = rng.normal(size=light.shape) * np.sqrt(light / 1200) * 1000 / snr
    return (light + noise + 400).round().astype(np.uint16)


def test_a_barely_blurred_sphere_is_its_chord_and_a_tiny_one_is_the_blur():
    distances = np.linspace(0, 8, 9)
    assert sphere_profile(distances, 10, 0.2) == pytest.approx(
        np.sqrt(1 - distances**2 / 100), 0.01
    )
    assert sphere_profile(distances, 0, 3) == pytest.approx(np.exp(-(distances**2) / 18))


@settings(max_examples=12)
@given(st.floats(4, 45), st.floats(0.08, 0.7), st.floats(0.1, 3), st.integers(0, 99))
def test_any_sphere_under_a_known_blur(diameter_px, blur_share, pixel_size_um, seed):
    fwhm_px = max(blur_share * diameter_px, 1.5)
    image = phantom(diameter_px, fwhm_px, lone=7, pairs=2, seed=seed)
    found = measure_beads(image, pixel_size_um, psf_fwhm_um=fwhm_px * pixel_size_um).figures
    assert found.count == 7
    assert found.diameter_um == pytest.approx(diameter_px * pixel_size_um, rel=0.025)
    assert found.mser_diameter_um > found.fwhm_um


@pytest.mark.parametrize("diameter_um", [6, 10])
@pytest.mark.parametrize("psf_fwhm_um", [4.4, None])
@pytest.mark.parametrize("pixels_average", [True, False])
def test_the_papers_beads(diameter_um, psf_fwhm_um, pixels_average):
    image = phantom(diameter_um / 1.5, 4.4 / 1.5, lone=60, pairs=20, pixels_average=pixels_average)
    found = measure_beads(image, 1.5, psf_fwhm_um=psf_fwhm_um).figures
    assert (found.count, found.resolved) == (60, True)
    assert found.diameter_um == pytest.approx(diameter_um, rel=0.025)


def test_beads_below_the_resolution_give_the_resolution():
    image = phantom(1 / 1.5, 4.4 / 1.5, lone=40, pairs=0)
    found = measure_beads(image, 1.5, nominal_um=1).figures
    assert found.psf_fwhm_um == pytest.approx(4.4, rel=0.01)
    assert not found.resolved


@pytest.mark.parametrize("flaw", ["saturated", "hot pixels", "dirt", "faint", "cut by the edge"])
def test_flawed_pictures(flaw):
    image = phantom(10, 3, lone=30, snr=5 if flaw == "faint" else 40)
    if flaw == "saturated":
        image = image.clip(0, 1200)
    elif flaw == "hot pixels":
        image[tuple(np.random.default_rng(1).integers(len(image), size=(2, 40)))] = 30_000
    elif flaw == "dirt":
        image[5:25, 5:70] = 20_000
    elif flaw == "cut by the edge":
        image = image[30:, 30:]
    found = measure_beads(image, 1, psf_fwhm_um=3).figures
    assert 18 <= found.count <= 30
    assert found.diameter_um == pytest.approx(10, rel=0.025)


@pytest.mark.parametrize(
    "image",
    [
        np.random.default_rng(0).poisson(200, (500, 500)),
        np.random.default_rng(0).poisson(0.1, (300, 300)),
        np.full((64, 64), 7),
        np.full((64, 64), np.nan),
        np.ones((3, 3)),
        phantom(10, 3, lone=0, pairs=9),
    ],
    ids=["noise", "sparse noise", "flat", "nan", "tiny", "only pairs"],
)
def test_pictures_without_a_lone_bead(image):
    with pytest.raises(InputError):
        measure_beads(image, 1.5)


def test_the_command_reads_the_pixel_size_or_asks_for_it(cli, tmp_path):
    image = phantom(10, 3)
    tifffile.imwrite(tmp_path / "bare.tif", image)
    tifffile.imwrite(
        tmp_path / "sized.TIF", image, imagej=True, resolution=(2, 2), metadata={"unit": "um"}
    )
    assert "--pixel-size-um" in cli("calibrate", "beads", tmp_path / "bare.tif").err
    page = tmp_path / "beads.html"
    found = cli("calibrate", "beads", tmp_path / "sized.TIF", "--out", page, "--json").json
    assert (found["count"], found["diameter_um"]) == (16, pytest.approx(5, rel=0.025))
    assert "<img" in page.read_text(encoding="utf-8")


def test_the_command_takes_its_own_picture(cli, write_rig, tmp_path):
    rig = write_rig(tmp_path, RigSeed=0)
    found = cli("calibrate", "beads", "--rig", rig, "--bead-um", 6, "--json").json
    assert (found["simulated"], found["diameter_um"]) == (True, pytest.approx(6, rel=0.025))


def test_a_real_field_of_beads(cli, data):
    path = data / "beads_large" / "beads_large2.png"
    found = cli("calibrate", "beads", path, "--pixel-size-um", 1, "--json").json
    # The reference: round blobs above half of the red channel's usual peak.
    mask = (cv2.imread(str(path))[..., 2] > 100).astype(np.uint8)
    areas = cv2.connectedComponentsWithStats(mask)[2][1:, cv2.CC_STAT_AREA]
    assert 0.6 * len(areas) < found["count"] < len(areas)
    assert found["fwhm_um"] == pytest.approx(2 * np.sqrt(np.median(areas) / np.pi), rel=0.06)
    assert found["diameter_sd_um"] < 0.05 * found["diameter_um"]


def test_a_real_focus_stack_of_one_point(cli, data):
    path = next((data / "beads_psf").glob("*.tif"))
    found = cli("calibrate", "beads", path, "--pixel-size-um", 0.13, "--json").json
    assert (found["count"], found["resolved"]) == (1, False)
    assert 0.312 < found["resolution_um"] < 0.45
