# One rank a pod. See docs/deployment.md.

# Gives each rank a name of its own for decode's `peers`: prefill-0.prefill:7000.
apiVersion: v1
kind: Service
metadata:
  name: prefill
spec:
  clusterIP: None
  # A draining rank is not ready, but decode still has to fetch what it offered.
  publishNotReadyAddresses: true
  selector: {app: prefill}
  ports:
    - {name: kvferry, port: 7000, targetPort: kvferry}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: prefill
spec:
  serviceName: prefill
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: prefill}
  template:
    metadata:
      labels: {app: prefill}
    spec:
      # Longer than the timeout that the engine gives to drain.
      terminationGracePeriodSeconds: 90
      containers:
        - name: engine
          image: your-engine:1.0
          ports:
            - {name: kvferry, containerPort: 7000}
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
