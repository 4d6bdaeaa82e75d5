version: "2"

run:
  timeout: 15m

linters:
  default: standard
  enable:
    - asciicheck
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - exptostd
    - fatcontext
    - forcetypeassert
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - intrange
    - loggercheck
    - makezero
    - mirror
    - misspell
    - modernize
    - nilnesserr
    - noctx
    - nolintlint
    - nosprintfhostport
    - predeclared
    - reassign
    - revive
    - testifylint
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        everywhere:
          deny:
            - pkg: sigs.k8s.io/controller-runtime/pkg/client/fake
              desc: test against a real API server from test/testbed
            - pkg: k8s.io/client-go/kubernetes/fake
              desc: test against a real API server from test/testbed
            - pkg: github.com/pkg/errors
              desc: use the standard errors package
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      checks:
        - all
        - -ST1005 # Messages start with a kind, such as Secret.
    thelper:
      test: {begin: false}
      tb: {name: false}
  exclusions:
    generated: strict
    presets:
      - std-error-handling
    rules:
      - path: _test\.go$
        linters: [forcetypeassert, gocognit, unparam]
      - linters: [revive]
        text: ^error-strings

formatters:
  enable:
    - gofumpt
    - goimports
  settings:
    goimports:
      local-prefixes: [kubeferry.dev/kubeferry]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
