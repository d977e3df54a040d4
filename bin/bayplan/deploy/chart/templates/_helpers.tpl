{{/* The stem of every object's name, cluster-wide ones included, and the `job` of the metrics. */}}
{{- define "bayplan.name" -}}
{{- $release := .Release.Name | replace "." "-" -}}
{{- hasPrefix "bayplan" $release | ternary $release (print "bayplan-" $release) -}}
{{- end }}

{{- define "bayplan.lease" -}}
{{- $lease := .Values.scheduler.lease | default (first .Values.scheduler.names) -}}
{{- if gt (len $lease) 244 -}}
{{- fail "the Lease's name leaves no room for those of its ConfigMaps: set scheduler.lease to at most 244 characters" -}}
{{- end -}}
{{- $lease -}}
{{- end }}

{{/* What the pods' port speaks. A daemon that asks for tokens signs a certificate itself if it is given none. */}}
{{- define "bayplan.scheme" -}}
{{- if or .Values.http.tlsSecret (eq .Values.http.auth "token") }}https{{ else }}http{{ end -}}
{{- end }}

{{- define "bayplan.replicas" -}}
{{- .Values.shadow | ternary (min 1 .Values.replicas) (int .Values.replicas) -}}
{{- end }}

{{- define "bayplan.selector" -}}
app.kubernetes.io/name: bayplan
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "bayplan.labels" -}}
{{ include "bayplan.selector" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "bayplan.image" -}}
{{- $missing := "set image.repository: no image is published, so build bin/bayplan/deploy/Dockerfile and push it to a registry of yours" -}}
{{- required $missing .Values.image.repository -}}
{{- with .Values.image.digest }}@{{ . }}{{ else }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ end -}}
{{- end }}

{{/* The newest version of MutatingAdmissionPolicy that the cluster serves. `value` names what needs it. */}}
{{- define "bayplan.mutatingVersion" -}}
{{- $version := "" }}
{{- range list "v1alpha1" "v1beta1" "v1" }}
{{- if printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" . | $.root.Capabilities.APIVersions.Has }}
{{- $version = . }}
{{- end }}
{{- end }}
{{- required (print .value " needs MutatingAdmissionPolicy, which this cluster does not serve: turn on the API server's feature gate of that name and its API version, or tell `helm template` with --api-versions admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy") $version }}
{{- end }}

{{/* The names that the daemon answers to, with spaces between them. The profiles in the files add theirs. */}}
{{- define "bayplan.answersTo" -}}
{{- $names := .Values.scheduler.names -}}
{{- range .Values.config -}}
  {{- range regexFindAll `(?m)^[ \t]*\[?profiles\.["']?[a-z0-9-]+["']?[ \t]*[\].=]` . -1 -}}
    {{- $names = append $names (regexReplaceAll `.*profiles\.["']?([a-z0-9-]+).*` . "${1}") -}}
  {{- end -}}
  {{- $file := fromYaml . -}}
  {{- if eq (toString $file.kind) "KubeSchedulerConfiguration" -}}
    {{- range $file.profiles | default (list dict) -}}
      {{- $names = append $names (.schedulerName | default "default-scheduler") -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- uniq $names | join " " -}}
{{- end }}
