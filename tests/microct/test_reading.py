import struct

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image

from marginscope.errors import InputError
from marginscope.microct.itk_files import write_nifti
from marginscope.microct.reading import (
    find_volumes,
    partners,
    read_grey,
    read_labels,
    read_labels_of,
    read_volume,
)
from marginscope.microct.volume import Volume

VOXELS = np.random.default_rng(0).integers(0, 4, (12, 30, 40), np.uint8)
SIZE_UM = (7.0, 4.0, 3.5)


def itk(path, spacing=(0.0035, 0.004, 0.007), direction=(1, 0, 0, 0, 1, 0, 0, 0, 1)):
    image = sitk.GetImageFromArray(VOXELS)
    image.SetSpacing(spacing)
    image.SetDirection(direction)
    image.SetOrigin((1, 2, 3))
    lower = path.with_name("written" + "".join(path.suffixes).lower())
    sitk.WriteImage(image, lower)
    lower.replace(path)


def nifti_in_microns(path):
    itk(path, (3.5, 4, 7))
    data = bytearray(path.read_bytes())
    data[123] = 3
    path.write_bytes(data)


def nrrd_in_microns(path):
    header = (
        "NRRD0004\ntype: uint8\nencoding: raw\ndimension: 3\nsizes: 40 30 12\nspace dimension: 3\n"
        "space directions: (3.5,0,0) (0,4,0) (0,0,7)\n"
        'space units: "microns" "microns" "microns"\n\n'
    )
    path.write_bytes(header.encode() + VOXELS.tobytes())


def imagej(path, voxels=VOXELS):
    metadata = {"unit": "um", "spacing": 7, "axes": "ZYX"[-voxels.ndim :]}
    tifffile.imwrite(path, voxels, imagej=True, resolution=(1 / 3.5, 1 / 4), metadata=metadata)


def ome(path):
    sizes = {"PhysicalSizeX": 3.5, "PhysicalSizeY": 4, "PhysicalSizeZ": 0.007}
    tifffile.imwrite(path, VOXELS, metadata={"axes": "ZYX", "PhysicalSizeZUnit": "mm", **sizes})


def paged(path):
    for plane in VOXELS:
        tifffile.imwrite(path, plane, append=True)


def plain(path):
    pages = [Image.fromarray(plane) for plane in VOXELS]
    pages[0].save(path, save_all=True, append_images=pages[1:])


def slices(path, suffix=".BMP"):
    path.mkdir()
    for z, plane in enumerate(VOXELS):
        Image.fromarray(plane).save(path / f"m1_rec{z + 1}{suffix}")
    Image.new("L", (5, 5)).save(path / f"m1_rec_spr{suffix}")
    (path / "Thumbs.db").write_text("junk")


WITH_SIZE = {
    "a.nii": itk,
    "a.NII.GZ": itk,
    "a.NRRD": itk,
    "a.mha": itk,
    "µm.nii": nifti_in_microns,
    "µm.nrrd": nrrd_in_microns,
    "a b.TIF": imagej,
    "a.ome.tif": ome,
}
WITHOUT_SIZE = {
    "one.mha": lambda path: itk(path, (1, 1, 1)),
    "unitless.nrrd": lambda path: itk(path, (3.5, 4, 7)),
    "paged.tif": paged,
    "plain.tiff": plain,
    "bmp": slices,
    "tiff": lambda path: slices(path, ".tif"),
}


@pytest.mark.parametrize("name", WITH_SIZE | WITHOUT_SIZE)
def test_every_format_and_its_voxel_size(tmp_path, name):
    (WITH_SIZE | WITHOUT_SIZE)[name](tmp_path / name)
    [path] = find_volumes([tmp_path])
    assert path == tmp_path / name
    if name in WITH_SIZE:
        assert read_volume(path).voxel_um == pytest.approx(SIZE_UM)
    else:
        with pytest.raises(InputError, match="--voxel-size-um"):
            read_volume(path)
    volume = read_labels(path, (3, 2, 1))
    assert volume.voxel_um == (3, 2, 1)
    np.testing.assert_array_equal(volume.voxels, VOXELS)


@pytest.mark.parametrize("name", [*WITH_SIZE, "paged.tif", "plain.tiff"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.8])
def test_truncated_files_are_refused(tmp_path, name, share):
    path = tmp_path / name
    (WITH_SIZE | WITHOUT_SIZE)[name](path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match="cut short"):
        read_volume(path, SIZE_UM)


def test_an_oversized_header_is_refused_unread(tmp_path):
    path = tmp_path / "a.nii"
    itk(path)
    data = bytearray(path.read_bytes())
    data[42:48] = struct.pack("<3h", 30000, 30000, 30000)
    path.write_bytes(data)
    with pytest.raises(InputError, match="over the limit"):
        read_volume(path)


def test_faulty_slices_are_named(tmp_path):
    folder = tmp_path / "m1"
    slices(folder)
    with pytest.raises(InputError, match="not a volume that can be read"):
        read_volume(folder / "m1_rec1.BMP")
    Image.new("L", (5, 5)).save(folder / "m1_rec5.BMP")
    with pytest.raises(InputError, match=r"m1_rec5\.BMP is 5 × 5"):
        read_volume(folder, SIZE_UM)
    (folder / "m1_rec5.BMP").unlink()
    with pytest.raises(InputError, match="lacks a slice between m1_rec4"):
        read_volume(folder, SIZE_UM)
    Image.new("RGB", (5, 5)).save(tmp_path / "photo.tif")
    with pytest.raises(InputError, match="not a 3D volume"):
        read_volume(tmp_path / "photo.tif", SIZE_UM)


@pytest.mark.parametrize(
    ("voxels", "expected"),
    [
        (VOXELS.astype(np.float32), VOXELS),
        ((VOXELS > 1) * np.uint8(255), VOXELS > 1),
        (VOXELS * np.uint8(85), None),
        (VOXELS / np.float32(2), None),
        (VOXELS.astype(np.int16) - 1, None),
        (np.where(VOXELS, VOXELS, np.float32("nan")), None),
    ],
)
def test_labels_are_whole_numbers_or_a_mask(tmp_path, voxels, expected):
    imagej(tmp_path / "a.tif", voxels)
    if expected is None:
        with pytest.raises(InputError, match="not a volume of labels"):
            read_labels(tmp_path / "a.tif")
    else:
        np.testing.assert_array_equal(read_labels(tmp_path / "a.tif").voxels, expected)


def test_labels_must_lie_on_their_image(tmp_path):
    path = tmp_path / "a.nii"
    itk(path)
    image = read_grey(path)
    write_nifti(path, image)
    assert read_labels_of(image, path).placement == image.placement
    for write, fault in [
        (lambda: write_nifti(path, Volume(VOXELS[1:], SIZE_UM)), "is 40 × 30 × 11 voxels"),
        (lambda: itk(path, (0.007,) * 3), "has voxels of 7 × 7 × 7"),
        (lambda: itk(path, direction=(-1, 0, 0, 0, 1, 0, 0, 0, 1)), "flipped"),
    ]:
        write()
        with pytest.raises(InputError, match=f"do not match their image.*{fault}"):
            read_labels_of(image, path)


def test_images_find_their_labels_by_name(tmp_path):
    for name in "i/M1_0000.nii.gz", "i/m2.nii", "l/m1.seg.nrrd", "l/m2_labels.mha", "x/m1.nii":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    images = find_volumes([tmp_path / "i"])
    found = partners(images, tmp_path / "l").values()
    assert [path.name for path in found] == ["m1.seg.nrrd", "m2_labels.mha"]
    with pytest.raises(InputError, match=r"0 volumes named like m2\.nii"):
        partners(images, tmp_path / "x")
