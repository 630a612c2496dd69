# Right: after job-not-waited-for.yaml and 'kubectl replace --force -f' of this (or delete and apply), diff and start warn that members refuse a Job's new template; rename the Job.
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, namespace: job}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - {name: m, image: 'migrate:2'}
