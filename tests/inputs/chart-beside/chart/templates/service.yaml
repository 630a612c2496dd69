# Right: check on the top folder skips this template, which holds no fleet kind, and exits 0.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
