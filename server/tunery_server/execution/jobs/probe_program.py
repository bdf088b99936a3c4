# Runs in a trial's own interpreter, of any version from 3.6, and prints one line about it. It is never imported.
#
# Its arguments may be the working folder and the study's folder. The line then starts with the places in the first that
# must lead PYTHONPATH, since Python would find the project's packages in the second, as after `pip install -e .`.
import os
import sys

# Otherwise a file of the project's could stand in for a standard module.
sys.path[:] = [each for each in sys.path if each]

packages = {}
for folder in reversed(sys.path):
    for name in os.listdir(folder) if os.access(folder + "/", os.R_OK) else ():
        stem, ending = os.path.splitext(name)
        if ending in (".dist-info", ".egg-info") and "-" in stem:
            packages[stem.split("-")[0]] = stem.split("-")[1]

places = []
for inner in ("/src", "") if sys.argv[1] else ():
    from importlib.util import find_spec

    work, data = os.path.abspath(sys.argv[1] + inner), os.path.realpath(sys.argv[2] + inner)
    names = [os.path.splitext(name)[0] for name in os.listdir(work)] if os.path.isdir(work) else []
    found = [find_spec(name) for name in names if name.isidentifier() and name not in sys.modules]
    paths = [path for spec in found if spec for path in spec.submodule_search_locations or [spec.origin or ""]]
    if any(path and os.path.realpath(os.path.dirname(path)) == data for path in paths):
        places.append(work)

# Only the folder is resolved: a virtual environment's interpreter is a link, and may be reached through one.
interpreter = os.path.join(os.path.realpath(os.path.dirname(sys.executable)), os.path.basename(sys.executable))
listed = " ".join("==".join(each) for each in sorted(packages.items()))
print("tunery:" + "\t".join([":".join(places), interpreter, sys.version.split()[0], listed]))
