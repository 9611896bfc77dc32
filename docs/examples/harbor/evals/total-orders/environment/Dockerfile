FROM python:3.12-slim-bookworm
WORKDIR /app
COPY orders.csv .
