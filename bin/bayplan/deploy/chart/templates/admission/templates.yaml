{{- /* CEL for the annotations of the templates at `path` in `object`: a list of maps. */}}
{{- define "bayplan.templates.at" -}}
{{- $annotations := ".?metadata.?annotations.orValue({})" }}
{{- $steps := print "." .path | replace "." ".?" }}
{{- $parts := regexSplit `\[\]|\.\?\*` $steps 2 }}
{{- $start := printf "dyn(%s)%s" .object (first $parts) }}
{{- if contains "[]" .path -}}
{{ $start }}.orValue([]).map(item, item{{ last $parts }}{{ $annotations }})
{{- else if contains "*" .path -}}
{{ $start }}.orValue({}).map(key, {{ $start }}.value()[key]{{ last $parts }}{{ $annotations }})
{{- else -}}
[{{ $start }}{{ $annotations }}]
{{- end }}
{{- end }}

{{- if and .Values.admission.identity.enabled (not .Values.shadow) -}}
{{- $name := print (include "bayplan.name" .) "-templates" }}
{{- $workloads := concat (.Files.Get "files/workloads.yaml" | fromYamlArray) .Values.admission.identity.extraWorkloads -}}

apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "bayplan.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      {{- range $workloads }}
      - {apiGroups: [{{ quote .group }}], apiVersions: ["*"], resources: [{{ quote .resource }}], operations: [CREATE, UPDATE]}
      {{- end }}
  variables:
    {{- include "bayplan.identity.variables" . | nindent 4 }}
    - name: resource
      expression: request.resource.?group.orValue('') + '/' + request.resource.resource
    {{- range $variable, $object := dict "new" "object" "old" "oldObject" }}
    - name: {{ $variable }}
      expression: |-
        {{ $object }} == null ? [] :
        {{- range $workload := $workloads }}
        {{- range .templates }}
        (variables.resource == '{{ $workload.group }}/{{ $workload.resource }}' ? {{ include "bayplan.templates.at" (dict "object" $object "path" .) }} : []) +
        {{- end }}
        {{- end }}
        []
    {{- end }}
    # What was there before is not this caller's claim, so anyone may scale or edit another's workload.
    - name: claims
      expression: >-
        variables.isController ? [] : variables.new
          .map(new, new[?'yunikorn.apache.org/user.info'].orValue(''))
          .filter(claim, claim != '' && !variables.old.exists(old, old[?'yunikorn.apache.org/user.info'].orValue('') == claim))
    {{- include "bayplan.identity.normalClaims" . | nindent 4 }}
  validations:
    {{- include "bayplan.identity.rules" . | nindent 4 }}
    # Its pods would be refused, where its author would not see it.
    - expression: >-
        ['bayplan.io/charged-queue', 'bayplan.io/charged-partition'].all(key,
          !variables.new.exists(new, key in new) || variables.old.exists(old, key in old))
      reason: Forbidden
      message: >-
        only the scheduler writes the annotations bayplan.io/charged-queue and bayplan.io/charged-partition;
        take them out of the pod template
---
{{ include "bayplan.identity.binding" (dict "root" . "name" $name) }}
{{- end }}
