{{- $name := include "handrail.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "handrail.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- /* rules.json is written from the backend's own table of permissions, by `make manifests`. */}}
{{- $rules := .Files.Get "rules.json" | fromJson }}
{{- $granted := dict "services" .Values.rbac.namespaces "argocd" .Values.rbac.argocdNamespaces "flux" .Values.rbac.fluxNamespaces }}
{{- range $purpose, $namespaces := $granted }}
{{- range uniq (default list $namespaces) }}
{{- $role := printf "%s:%s:%s" $.Release.Namespace $name $purpose }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $role | quote }}
  namespace: {{ . | quote }}
  labels: {{- include "handrail.labels" $ | nindent 4 }}
rules: {{- get $rules $purpose | toYaml | nindent 2 }}
  {{- range $switch := list "diagnose" "evictPods" "runJobs" }}
  {{- if and (eq $purpose "services") (get $.Values.rbac $switch) }}
  {{- get $rules $switch | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- if and (eq $purpose "services") $.Values.rbac.watchSecrets }}
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
  {{- end }}
  {{- if and (eq $purpose "services") $.Values.rbac.pullSecrets }}
  - {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson $.Values.rbac.pullSecrets }}, verbs: [get]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $role | quote }}
  namespace: {{ . | quote }}
  labels: {{- include "handrail.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $role | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
{{- if .Values.rbac.readNodes }}
{{- $role := printf "%s:%s:nodes" .Release.Namespace $name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role | quote }}
  labels: {{- include "handrail.labels" . | nindent 4 }}
rules: {{- get $rules "readNodes" | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role | quote }}
  labels: {{- include "handrail.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
