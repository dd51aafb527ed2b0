"""Discs on a mesh, and for CIFTI the spheres of its voxels beside them."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import block_diag, csr_array, vstack
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from repscope._base import InputError, listing, positive
from repscope._base.optional import require
from repscope._compute.pool import spans
from repscope._data.arrays import as_array
from repscope._data.snapshot import reading
from repscope._io.formats.brain import SIDE, BrainImage, is_image, open_image, refuse_other_space
from repscope._io.paths import split_key
from repscope.spaces._grid import Grid
from repscope.spaces._space import SLACK, Space, refuse_lone_channels, within
from repscope.spaces._volume import in_mm, places_inside

_SOURCES_AT_ONCE = 256


class _Mesh(NamedTuple):
    coordinates: np.ndarray
    faces: np.ndarray
    side: str | None = None  # such as "CortexLeft", if its file says


class _Structure(NamedTuple):
    """A hemisphere or a nucleus. No neighbourhood reaches from one into another."""

    neighbours: csr_array
    adjacency: csr_array
    coordinates: np.ndarray


def surface(mesh: Any, radius: float, mask: Any = None) -> Space:
    """A disc about each vertex, which holds the vertices up to `radius` mm away along the mesh's edges.

    Args:
        mesh: A GIFTI or FreeSurfer surface or its path, or the pair (coordinates, faces). The midthickness
            surface gives the truest distances. For CIFTI, a list with the left mesh and the right one.
        radius: In mm.
        mask: A GIFTI or CIFTI image or its path, which is 0 outside the vertices to use. CIFTI data need
            one, and a file of the data stands for all its places. Its voxels get spheres.
    """
    radius = positive("radius", radius)
    image = None if mask is None else open_image(mask, "mask")
    if image is not None and image.kind == "CIFTI":
        places = places_inside(image) if image.maps == 1 else np.arange(image.shape[0])[:, None]
        meshes = list(map(_read_mesh, mesh if isinstance(mesh, list) else [mesh]))
        structures = list(_of_cifti(image.space[places[:, 0]], meshes, radius))
    else:
        if isinstance(mesh, list) and is_image(mesh):
            raise InputError(
                "Two meshes need a CIFTI file as mask. For GIFTI, take one hemisphere at a time."
            )
        own = _read_mesh(mesh)
        shape = own.coordinates.shape[:1]
        like = BrainImage("the mesh", "GIFTI", shape, 0, lambda _: np.empty((*shape, 0)), own.side, {})
        if image is not None:
            refuse_other_space(image, like)
        places = np.arange(like.shape[0])[:, None] if image is None else places_inside(image)
        image, structures = like, [_discs(own, radius, places[:, 0])]
    neighbours = csr_array(block_diag([each.neighbours for each in structures]))
    adjacency = block_diag([each.adjacency for each in structures])
    coordinates = np.concatenate([each.coordinates for each in structures])
    refuse_lone_channels(neighbours, radius, coordinates, "vertex")
    kind = f"discs of radius {radius:g} mm"
    return Space(neighbours, adjacency, coordinates=coordinates, _kind=kind, _grid=Grid(image, places))


def _of_cifti(axis: Any, meshes: list[_Mesh], radius: float) -> Iterator[_Structure]:
    surfaces = sorted(axis.nvertices)  # left before right
    if all(mesh.side for mesh in meshes):
        meshes = sorted(meshes, key=lambda mesh: str(mesh.side))
    found, needed = [len(mesh.coordinates) for mesh in meshes], [axis.nvertices[name] for name in surfaces]
    if found != needed:
        raise InputError(
            f"mask lies on the surfaces {listing(surfaces)}, of {needed} vertices, but the meshes have "
            f"{found}. Give a list with one mesh for each."
        )
    for name, _, part in axis.iter_structures():
        if name in surfaces:
            yield _discs(meshes[surfaces.index(name)], radius, part.vertex)
        else:
            coordinates = in_mm(part.voxel, part.affine)
            yield _Structure(within(coordinates, radius), within(part.voxel, 1), coordinates)


def _discs(mesh: _Mesh, radius: float, used: np.ndarray) -> _Structure:
    """A path within the radius stays within the sphere, so each search needs only the vertices nearby."""
    coordinates, count = mesh.coordinates, len(mesh.coordinates)
    ends = mesh.faces.ravel(), np.roll(mesh.faces, 1, axis=1).ravel()
    edges = csr_array((np.ones(len(ends[0]), bool), ends), shape=(count, count))
    edges = csr_array(edges + edges.T)
    first, second = edges.nonzero()
    lengths = csr_array((np.linalg.norm(coordinates[first] - coordinates[second], axis=1), (first, second)))
    lengths.resize(edges.shape)

    spheres, order, rows = within(coordinates, radius), KDTree(coordinates).indices, []
    for span in spans(count, _SOURCES_AT_ONCE):
        near = np.unique(spheres[order[span]].indices)
        graph = lengths[near][:, near]
        graph.indices, graph.indptr = graph.indices.astype(np.int32), graph.indptr.astype(np.int32)
        distances = dijkstra(graph, indices=np.searchsorted(near, order[span]), limit=radius * SLACK)
        reached = csr_array(np.isfinite(distances))
        rows.append(csr_array((reached.data, near[reached.indices], reached.indptr), (len(distances), count)))
    discs = csr_array(vstack(rows))[np.argsort(order)[used]]
    return _Structure(discs[:, used], edges[used][:, used], coordinates[used])


def _read_mesh(given: Any) -> _Mesh:
    side = None
    if isinstance(given, str | os.PathLike):
        nibabel, path = require("nibabel", extra="brain", purpose="Reading a mesh"), split_key(given)[0]
        with reading(path, "a mesh"):
            given = nibabel.load(path) if is_image(path) else nibabel.freesurfer.read_geometry(path)
    if hasattr(given, "darrays"):
        arrays = [*given.get_arrays_from_intent("pointset"), *given.get_arrays_from_intent("triangle")]
        side = given.meta.get(SIDE) or (arrays[0].meta.get(SIDE) if arrays else None)
        given = [array.data for array in arrays]
    elif hasattr(given, "faces"):
        given = given.coordinates, given.faces
    shapes = [np.shape(each) for each in given] if isinstance(given, list | tuple) else []
    if [shape[1:] for shape in shapes] != [(3,), (3,)]:
        raise InputError(
            f"mesh is a {type(given).__name__} with arrays of the shapes {shapes}, but must hold coordinates "
            "and faces, of three columns each, as a .surf.gii file does."
        )
    coordinates, faces = as_array(given[0], "mesh").astype(np.float64), as_array(given[1], "mesh")
    if not (np.isin(faces, np.arange(len(coordinates))).all() and np.isfinite(coordinates).all()):
        raise InputError(
            f"The faces of mesh run from {faces.min():g} to {faces.max():g}, and it has {len(coordinates):,} "
            "vertices. Faces must count vertices from 0, and every vertex needs finite coordinates."
        )
    return _Mesh(coordinates, faces.astype(np.int32), side)
