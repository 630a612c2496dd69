# Chart values for Google Cloud Managed Service for Prometheus. The frontend adds the service account's token.
# In the endpoints file: { url: "http://127.0.0.1:9090" }
serviceAccount:
  annotations:
    iam.gke.io/gcp-service-account: fleetgate-metrics@PROJECT_ID.iam.gserviceaccount.com
extraContainers:
  - name: frontend
    image: gke.gcr.io/prometheus-engine/frontend:v0.15.3-gke.0
    args: [--web.listen-address=127.0.0.1:9090, --query.project-id=PROJECT_ID]
    securityContext:
      allowPrivilegeEscalation: false
      capabilities: { drop: [ALL] }
