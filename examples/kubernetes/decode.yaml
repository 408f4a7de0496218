# One rank a pod. Nobody dials its `listen` port. See docs/deployment.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: decode
spec:
  replicas: 2
  selector:
    matchLabels: {app: decode}
  template:
    metadata:
      labels: {app: decode}
    spec:
      # Longer than the timeout that the engine gives to drain.
      terminationGracePeriodSeconds: 90
      containers:
        - name: engine
          image: your-engine:1.0
          ports:
            - {name: http, containerPort: 8000}
            - {name: metrics, containerPort: 9400}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - {name: KVFERRY_BACKEND, value: "shm,tcp"}
            - {name: KVFERRY_LISTEN, value: "0.0.0.0:7000"}
            - {name: KVFERRY_ADVERTISE, value: "$(POD_IP):7000"}
            - {name: KVFERRY_SECRET_FILE, value: /etc/kvferry/secrets}
            - {name: KVFERRY_METRICS_LISTEN, value: "0.0.0.0:9400"}
          volumeMounts:
            # With subPath, the file would never be updated.
            - {name: secrets, mountPath: /etc/kvferry, readOnly: true}
          # The metrics port opens with the rank, once the model has loaded.
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 3
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 3
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
      volumes:
        - name: secrets
          secret: {secretName: kvferry}
