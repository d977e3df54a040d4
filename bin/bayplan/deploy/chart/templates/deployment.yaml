{{- $name := include "bayplan.name" . }}
{{- $pod := .Values.pod }}
{{- $http := .Values.http }}
{{- $scheme := include "bayplan.scheme" . | upper }}
{{- if and (not .Values.shadow) (include "bayplan.answersTo" . | splitList " " | has $pod.schedulerName) }}
{{- fail (printf "Bayplan would answer to %s, and so could not start while it is down: take that name out of scheduler.names and the profiles in config, or set pod.schedulerName to another scheduler; to have no other scheduler, use bin/bayplan/deploy/static-pod.yaml" $pod.schedulerName) }}
{{- end -}}

apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "bayplan.labels" . | nindent 4 }}
spec:
  replicas: {{ include "bayplan.replicas" . }}
  # A replica goes only when its successor has read the cluster and stayed up.
  minReadySeconds: 10
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "bayplan.selector" . | nindent 6 }}
  template:
    # Nothing here follows the files' content: the daemon reloads them.
    metadata:
      labels: {{- merge (include "bayplan.labels" . | fromYaml) ($pod.labels | default dict) | toYaml | nindent 8 }}
      {{- with $pod.annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      schedulerName: {{ quote $pod.schedulerName }}
      {{- if and $pod.priorityClassName (not .Values.shadow) }}
      priorityClassName: {{ quote $pod.priorityClassName }}
      {{- end }}
      # Time to settle the binds in flight and hand over the Lease.
      terminationGracePeriodSeconds: 30
      enableServiceLinks: false
      {{- $hardened := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
      securityContext: {{- merge $hardened ($pod.securityContext | default dict) | toYaml | nindent 8 }}
      topologySpreadConstraints:
        {{- range $key, $otherwise := dict "kubernetes.io/hostname" "DoNotSchedule" "topology.kubernetes.io/zone" "ScheduleAnyway" }}
        - topologyKey: {{ $key }}
          whenUnsatisfiable: {{ $otherwise }}
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "bayplan.selector" $ | nindent 14 }}
        {{- end }}
      {{- range $field, $value := pick $pod "affinity" "nodeSelector" "tolerations" }}
      {{- with $value }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - name: bayplan
          image: {{ include "bayplan.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            {{- range .Values.scheduler.names }}
            - --scheduler-name={{ . }}
            {{- end }}
            {{- range .Values.scheduler.nodeSelector }}
            - {{ print "--node-selector=" . | quote }}
            {{- end }}
            {{- /* As flags, so that no imported file can turn the election off or move it beyond the Role. */}}
            - {{ .Values.shadow | ternary "--shadow" "--leader-elect=true" }}
            - --lease-name={{ include "bayplan.lease" . }}
            - --lease-namespace={{ .Release.Namespace }}
            - --config=/etc/bayplan/files/brakes
            {{- range $file, $_ := .Values.config }}
            - --config=/etc/bayplan/files/{{ $file }}
            {{- end }}
            - --log-format={{ .Values.scheduler.logFormat }}
            - {{ printf "--listen=%s:%d" (contains ":" $http.address | ternary (printf "[%s]" $http.address) $http.address) (int $http.port) | quote }}
            - --auth={{ $http.auth }}
            {{- if $http.openMetrics }}
            - --open-metrics
            {{- end }}
            {{- if $http.tlsSecret }}
            - --tls-cert-file=/etc/bayplan/tls/tls.crt
            - --tls-private-key-file=/etc/bayplan/tls/tls.key
            {{- end }}
            {{- range .Values.scheduler.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with $pod.env }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http, containerPort: {{ $http.port }}}
          startupProbe:
            httpGet: {path: /livez, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: http, scheme: {{ $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- with $pod.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            # Whole directories: a kubelet never updates a subPath.
            - {name: files, mountPath: /etc/bayplan/files, readOnly: true}
            {{- if $http.tlsSecret }}
            - {name: tls, mountPath: /etc/bayplan/tls, readOnly: true}
            {{- end }}
            {{- with $pod.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: files
          configMap: {name: {{ $name }}-files}
        {{- with $http.tlsSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with $pod.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
