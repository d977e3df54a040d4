{{- /* Renders nothing. In a rollout from one Lease to another, old and new replicas would both lead. */}}
{{- $old := lookup "apps/v1" "Deployment" .Release.Namespace (include "bayplan.name" .) }}
{{- if and $old (not .Values.shadow) (gt (int .Values.replicas) 0) }}
{{- $flags := (first $old.spec.template.spec.containers).args }}
{{- $lease := include "bayplan.lease" . }}
{{- $isRunning := or $old.spec.replicas (dig "status" "replicas" 0 $old) }}
{{- if and $isRunning (not (has "--shadow" $flags)) (not (has (print "--lease-name=" $lease) $flags)) }}
{{- fail (printf "the Lease would become %s, and old and new replicas would both lead: keep the old one with scheduler.lease, or upgrade with replicas=0 first" $lease) }}
{{- end }}
{{- end }}
