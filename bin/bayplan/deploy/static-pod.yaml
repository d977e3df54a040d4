# Bayplan in kube-scheduler's place, on a control plane that kubeadm made. docs/operations.md has the steps.
# Apply kube-scheduler-extra-role.yaml, set the image, and save this over /etc/kubernetes/manifests/kube-scheduler.yaml.
# It keeps kube-scheduler's name and labels, by which kubeadm and monitoring find the pod.
apiVersion: v1
kind: Pod
metadata:
  name: kube-scheduler
  namespace: kube-system
  labels: {component: kube-scheduler, tier: control-plane, app.kubernetes.io/name: bayplan}
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  # A kubelet does not look a class up, so a static pod states the value too.
  priority: 2000001000
  securityContext:
    # Only root can read scheduler.conf. With no capabilities, root reads only its own files and everyone's.
    runAsUser: 0
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: kube-scheduler
      image: REPOSITORY:0.1.0
      # Whatever the tag, the cluster's only scheduler must start while the registry is down.
      imagePullPolicy: IfNotPresent
      command:
        - bayplan
        - run
        - --authentication-kubeconfig=/etc/kubernetes/scheduler.conf
        - --authorization-kubeconfig=/etc/kubernetes/scheduler.conf
        - --bind-address=127.0.0.1
        - --kubeconfig=/etc/kubernetes/scheduler.conf
        - --leader-elect=true
        # Bayplan's own flag. It keeps this name beside any profiles that the configuration adds.
        - --scheduler-name=default-scheduler
        # For queues and other settings, put this file on each control-plane node. A change to it is reloaded.
        # - --config=/etc/kubernetes/bayplan/main.toml
      ports:
        - {name: probe-port, containerPort: 10259}
      startupProbe:
        httpGet: {host: 127.0.0.1, path: /livez, port: probe-port, scheme: HTTPS}
        periodSeconds: 10
        timeoutSeconds: 15
        failureThreshold: 24
      livenessProbe:
        httpGet: {host: 127.0.0.1, path: /livez, port: probe-port, scheme: HTTPS}
        periodSeconds: 10
        timeoutSeconds: 15
        failureThreshold: 8
      readinessProbe:
        httpGet: {host: 127.0.0.1, path: /readyz, port: probe-port, scheme: HTTPS}
        periodSeconds: 1
        timeoutSeconds: 15
      resources:
        requests: {cpu: 100m}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        - {name: kubeconfig, mountPath: /etc/kubernetes/scheduler.conf, readOnly: true}
        - {name: config, mountPath: /etc/kubernetes/bayplan, readOnly: true}
  volumes:
    - name: kubeconfig
      hostPath: {path: /etc/kubernetes/scheduler.conf, type: File}
    - name: config
      hostPath: {path: /etc/kubernetes/bayplan, type: DirectoryOrCreate}
