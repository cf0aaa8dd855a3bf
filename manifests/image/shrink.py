"""Makes the image's Python environment smaller. `make ship` shows that everything still works."""

import compileall
import py_compile
import shutil
import subprocess
import sysconfig
import zipfile
from pathlib import Path

PACKAGES = Path(sysconfig.get_path("purelib"))
AWS_SERVICES = ("bedrock-runtime", "ecr", "sts", "sso", "sso-oidc", "signin")
UNUSED = (
    *("**/__pycache__", "**/tests", "**/*.c", "**/*.cpp", "**/*.h", "**/*.a", "**/*.pyx", "**/*.pyi"),
    "hf_xet*",  # speeds up downloads, and the model is already here
    "setuptools*",
    "pip/**/*.exe",
    "numpy/distutils",
    "pkg_resources",
    "_distutils_hack",
    "distutils-precedence.pth",
    "onnxruntime/capi/libonnxruntime.so*",  # for C programs; the Python module holds its own copy
    *(f"onnxruntime/{part}" for part in ("quantization", "tools", "transformers")),
    *("PIL/_avif*", "pillow.libs/libavif*"),
    *(f"matplotlib/mpl-data/{part}" for part in ("sample_data", "fonts/afm")),
    *(
        f"matplotlib/mpl-data/fonts/ttf/{font}*.ttf"
        for font in ("STIX", "cm", "DejaVuSerif", "DejaVuSansMono")
    ),
    "matplotlib/mpl-data/fonts/ttf/*Oblique.ttf",
    "fontTools/**/*.so",  # it has the same in Python
)
# Large, only Python, and never looking for files beside their own, so Python can import them from a zip.
ZIPPED = (
    *("anthropic", "openai", "google/genai", "pydantic_ai", "genai_prices", "huggingface_hub"),
    *("alembic", "fontTools", "mcp", "pip", "psycopg", "pygments", "rich", "typer"),
    *("slack_bolt", "slack_sdk"),
)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


for pattern in UNUSED:
    for path in list(PACKAGES.glob(pattern)):
        remove(path)
for path in (PACKAGES / "botocore/data").iterdir():
    if path.is_dir() and path.name not in AWS_SERVICES:
        remove(path)

# Not the libraries in *.libs, whose headers were rewritten in a way that strip can break.
modules = [path for path in PACKAGES.rglob("*.so") if not path.parent.name.endswith(".libs")]
subprocess.run(["strip", "--strip-unneeded", *modules], check=True)

with zipfile.ZipFile(PACKAGES / "libraries.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
    archive.mkdir("google")  # a namespace package is found only by an entry of its own
    for name in ZIPPED:
        unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
        assert compileall.compile_dir(PACKAGES / name, quiet=1, legacy=True, invalidation_mode=unchecked)
        for path in (PACKAGES / name, *sorted((PACKAGES / name).rglob("*"))):
            if path.suffix != ".py":
                archive.write(path, path.relative_to(PACKAGES))
        remove(PACKAGES / name)
(PACKAGES / "libraries.pth").write_text("libraries.zip\n")
