{{- define "gvList" -}}
<!-- Generated from api/ by make generate. Do not edit. -->

# API reference
{{ range $group := . }}
Every field of `{{ .GroupVersionString }}`, with the bounds that the API server enforces. The kinds' own pages say how they work.
{{ range .SortedKinds }}
- {{ $group.TypeForKind . | markdownRenderTypeLink }}
{{- end }}
{{ range .SortedTypes }}{{ if markdownShouldRenderType . }}{{ template "section" . }}{{ end }}{{ end }}
{{- end }}
{{- end -}}

{{- define "section" }}
## {{ .Name }}

{{ .Doc | trim }}
{{ if .Members }}
| field | type | meaning | bounds |
| --- | --- | --- | --- |
{{- range .Members }}
| `{{ .Name }}` | {{ markdownRenderType .Type }} | {{ .Doc | trim | replace "\n" " " | replace "|" "\\|" | replace "<" "\\<" }} | {{ with .Default }}default `{{ . }}`; {{ end }}{{ template "bounds" .Validation }} |
{{- end }}
{{ else if .IsAlias }}
A {{ markdownRenderTypeLink .UnderlyingType }}. {{- with .Validation }} {{ template "bounds" . }}{{ end }}
{{ end }}
{{- end }}

{{- define "bounds" }}
{{- $shown := list }}
{{- range . }}{{ if not (regexMatch "^(Optional|Required|Type|items:XValidation)" .) }}{{ $shown = append $shown (replace "|" "\\|" .) }}{{ end }}{{ end }}
{{- join "; " $shown }}
{{- end }}
