FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY cli cli
COPY clients clients
COPY controller controller
COPY migrations migrations
COPY server server
COPY workers workers
RUN python -m venv /opt/tunery
RUN /opt/tunery/bin/pip install --no-cache-dir ".[all]"

FROM python:3.12-slim
# For the `ssh` and `slurm` workers. ssh refuses to run for a user who has no name.
RUN apt-get update && apt-get install -y --no-install-recommends openssh-client && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/tunery tunery
COPY --from=build /opt/tunery /opt/tunery
# OpenShift runs the image as a user of its own choice, who is in group 0.
RUN install -d -m 770 -o 10001 -g 0 /var/lib/tunery
ENV PATH=/opt/tunery/bin:$PATH TUNERY_HOME=/var/lib/tunery HOME=/var/lib/tunery USER=tunery
USER 10001:10001
WORKDIR /var/lib/tunery
EXPOSE 6789 6790
ENTRYPOINT ["tunery"]
CMD ["serve", "--listen", "0.0.0.0:6789", "--insecure"]
