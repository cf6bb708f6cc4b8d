# From the repository's root:
#   docker build -f docker/Dockerfile --target cpu -t gpushap:cpu .
#   docker build -f docker/Dockerfile --target cuda -t gpushap:cuda .

FROM python:3.12-slim AS base
# LightGBM needs OpenMP. Anyone may write to /cache, so that `docker run --user` works too.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home gpushap \
    && install -d -m 1777 /cache /data
ENV NUMBA_CACHE_DIR=/cache/numba MPLCONFIGDIR=/cache/matplotlib
COPY pyproject.toml README.md LICENSE /src/
COPY gpushap /src/gpushap
COPY kernels /src/kernels
WORKDIR /data
ENTRYPOINT ["gpushap"]
CMD ["--help"]

FROM base AS cpu
RUN pip install --no-cache-dir "/src[dask,plot,lightgbm,catboost,sklearn]" xgboost-cpu
USER 1000

# CuPy's wheels bring the CUDA libraries and compiler, and the NVIDIA Container Toolkit brings the driver.
# XGBoost only reads model files here, so its CPU build is enough.
FROM base AS cuda
RUN pip install --no-cache-dir "/src[cuda12,dask,plot,lightgbm,catboost,sklearn]" xgboost-cpu
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility CUPY_CACHE_DIR=/cache/cupy
USER 1000
