{{/*
The rule for the user annotation, shared by the policies for pods and for templates. Each defines `variables.claims`,
the texts that a request brings in.

CEL cannot parse JSON. So a claim must be in a subset of JSON that can be read in only one way: the keys "user" and
"groups" at most once each, and no others. Its strings and the caller's names are brought into one normal form, and
compared as text. In that form a backslash, a quotation mark or a control character is written \u00xx, and all else as
itself. Every quotation mark then begins or ends a string.
*/}}
{{- define "bayplan.identity.rules" -}}
{{- $space := `[ \t\r\n]*` }}
{{- $string := `"[^"\x00-\x1f]*"` }}
{{- $comma := print $space "," $space }}
{{- $colon := print $space ":" $space }}
{{- $user := print `"user"` $colon $string }}
{{- $groups := print `"groups"` $colon `(?:null|\[` $space `(?:` $string `(?:` $comma $string `)*)?` $space `\])` }}
{{- $claim := print `^` $space `\{` $space `(?:` $user `(?:` $comma $groups `)?|` $groups $comma $user `)` $space `\}` $space `$` -}}
- expression: >-
    variables.normalClaims.all(claim, claim.matches(r'{{ $claim }}'))
  reason: Invalid
  message: >-
    the annotation yunikorn.apache.org/user.info must look like {"user": "ada", "groups": ["staff"]},
    with no other key and no key twice
- expression: >-
    variables.normalClaims.all(claim, claim.matches(r'^(?:[^\\]|\\u00(?:[01][0-9a-f]|22|5c))*$'))
  reason: Invalid
  message: >-
    the annotation yunikorn.apache.org/user.info has an escape that Go's json.Marshal would not write;
    write the character itself
- expression: >-
    variables.normalClaims.all(claim, claim.find(r'{{ $user }}').endsWith(variables.user))
  reason: Forbidden
  messageExpression: >-
    'the annotation yunikorn.apache.org/user.info names another user than ' + variables.user +
    '; write that name, or leave the annotation out'
# YuniKorn's webhook names all of the caller's groups in order. To look up each of a thousand would cost more than CEL allows.
- expression: >-
    variables.normalClaims.all(claim, claim.findAll(r'{{ $groups }}')
      .map(member, member.substring(size('"groups"')).findAll(r'{{ $string }}'))
      .all(named, named == variables.groups || named.all(group, group in variables.groups)))
  reason: Forbidden
  messageExpression: >-
    'the annotation yunikorn.apache.org/user.info names a group that ' + variables.user +
    ' is not in; `kubectl auth whoami` lists those that it may name'
{{- end }}

{{/*
The claims in the normal form. These are all the other escapes that Go's json.Marshal writes. \\ goes first, so that
each backslash that is left begins an escape.
*/}}
{{- define "bayplan.identity.normalClaims" -}}
- name: normalClaims
  expression: >-
    variables.claims.map(claim, claim.replace(r'\\', r'\u005c').replace(r'\"', r'\u0022')
      .replace(r'\b', r'\u0008').replace(r'\t', r'\u0009').replace(r'\n', r'\u000a').replace(r'\f', r'\u000c').replace(r'\r', r'\u000d')
      .replace(r'\u0026', '&').replace(r'\u003c', '<').replace(r'\u003e', '>').replace(r'\u2028', '\u2028').replace(r'\u2029', '\u2029'))
{{- end }}

{{/* CEL for a list of names in the normal form, each in quotation marks. Only a name that needs escapes pays for them. */}}
{{- define "bayplan.identity.normalNames" -}}
{{ . }}.map(name, '"' + (!name.matches(r'["\\\x00-\x1f]') ? name : name.replace(r'\', r'\u005c').replace('"', r'\u0022')
{{- range until 32 }}{{ printf `.replace('\u%04x', r'\u%04x')` . . }}{{ end }}) + '"')
{{- end }}

{{/* Who the caller is. */}}
{{- define "bayplan.identity.caller" -}}
- name: user
  expression: >-
    {{ include "bayplan.identity.normalNames" "[request.userInfo.username]" }}[0]
- name: groups
  expression: >-
    {{ include "bayplan.identity.normalNames" "request.userInfo.?groups.orValue([])" }}
{{- end }}

{{/* The users who copy identities, as a list in CEL. */}}
{{- define "bayplan.identity.controllers" -}}
{{- $controllers := list "system:kube-controller-manager" }}
{{- range list "cronjob" "daemon-set" "deployment" "job" "replicaset" "replication" "statefulset" }}
{{- $controllers = append $controllers (printf "system:serviceaccount:kube-system:%s-controller" .) }}
{{- end }}
{{- concat $controllers .Values.admission.identity.extraControllers | toJson }}
{{- end }}

{{- define "bayplan.identity.variables" -}}
{{ include "bayplan.identity.caller" . }}
- name: isController
  expression: >-
    request.userInfo.username in {{ include "bayplan.identity.controllers" . }}
{{- end }}

{{- define "bayplan.identity.binding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .name }}
  labels: {{- include "bayplan.labels" .root | nindent 4 }}
spec:
  policyName: {{ .name }}
  validationActions: {{ toJson .root.Values.admission.identity.actions }}
{{- end }}
