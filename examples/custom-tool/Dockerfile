FROM python:3.13-slim
RUN pip install --no-cache-dir 'mcp>=2,<3'
COPY server.py /app/server.py
USER nobody
CMD ["python", "/app/server.py"]
