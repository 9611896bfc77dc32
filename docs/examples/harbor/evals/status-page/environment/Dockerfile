FROM python:3.12-slim-bookworm
RUN useradd --create-home web && install -d -o web /srv/status
COPY skills /opt/skills
WORKDIR /srv/status
