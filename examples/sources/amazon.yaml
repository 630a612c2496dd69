# Chart values for Amazon Managed Service for Prometheus. The proxy signs each query as the service account's role.
# In the endpoints file: { url: "http://127.0.0.1:8005/workspaces/WORKSPACE_ID" }
serviceAccount:
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::ACCOUNT_ID:role/fleetgate-metrics
extraContainers:
  - name: sigv4-proxy
    image: public.ecr.aws/aws-observability/aws-sigv4-proxy:1.10
    args: [--name=aps, --region=eu-west-1, --host=aps-workspaces.eu-west-1.amazonaws.com, --port=127.0.0.1:8005]
    securityContext:
      allowPrivilegeEscalation: false
      capabilities: { drop: [ALL] }
