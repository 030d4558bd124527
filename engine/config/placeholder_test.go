package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
)

func TestPlaceholdersAreAcceptedInEveryKindOfSetting(t *testing.T) {
	t.Parallel()
	const file = `name: c
devices:
  - {name: in, type: http-listen, listen: '${ADDRESS}', token: '${secret:TOKEN}'}
  - name: store
    type: queue
    mode: ${MODE}
    concurrency: ${secret:LANES}
    external_access: {token: '${secret:TOKEN}'}
    notify: [{slack: '${secret:A}'}, {slack: '${secret:B}'}, {queue: '${CHANNEL}/store'}]
  - {name: keep, type: filter, keep: '.total > ${secret:LEAST} and .region == "${REGION}"'}
  - {name: seal, type: codec, encode: aes-gcm, key: '${secret:KEY}'}
  - {name: db, type: postgres, url: '${secret:DSN}', statement: SELECT 1}
  - {name: db2, type: postgres, url: 'postgres://u:${secret:PASSWORD}@db/x', statement: SELECT 1}
  - {name: hook, type: http-send, url: '${secret:URL}/{{ .id }}', auth: {bearer: '${secret:TOKEN}'}}
  - {name: port, type: http-send, url: 'http://${HOST}:${PORT}/a'}
  - {name: out, type: sqs-send, queue: '${QUEUE}', endpoint: '${ENDPOINT}'}
  - {name: on, type: branch, routes: [{to: '${CHANNEL}/store'}]}
`
	name := filepath.Join(t.TempDir(), "c.yaml")
	if err := os.WriteFile(name, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	channels, findings := bareLoader().Load(name)
	if findings != nil {
		t.Fatal(findings)
	}
	channel := channels[0]
	for _, device := range channel.Devices {
		if validator, ok := device.Config.(devices.Validator); ok && validator.Validate() != nil {
			t.Errorf("%s cannot be opened: %v", device.Name, validator.Validate())
		}
	}
	if lanes := channel.Devices[1].Queue.Concurrency; lanes != 1 {
		t.Errorf("got %d lanes, want the default", lanes)
	}
	if shown := channel.Redactor.String(fmt.Sprint(channel.Devices[4].Config)); strings.Contains(shown, "placeholder") {
		t.Errorf("a secret's placeholder is not masked in %s", shown)
	}
	if said := channel.Unchecked.String(); len(channel.Unchecked) != 18 || !strings.Contains(said, "c.yaml:15:40: url: not checked without HOST and PORT") {
		t.Errorf("%d settings are unchecked:\n%s", len(channel.Unchecked), said)
	}
}

// partnerConfig is the config of a custom device. Only one of its settings has a placeholder tag.
type partnerConfig struct {
	BaseURL  string `yaml:"base_url"`
	DSN      string `yaml:"dsn"`
	Address  string `yaml:"address"`
	Port     string `yaml:"port"`
	Token    string `yaml:"token"`
	Endpoint string `yaml:"endpoint" placeholder:"name-or-url"`
}

func (partnerConfig) Validate() []devices.Problem { return nil }

func TestAPlaceholderHasTheFormOfItsSetting(t *testing.T) {
	t.Parallel()
	loader := newLoader(nil)
	loader.WithoutVariables = true
	kind := devices.DestinationKind("partner", "Sends.", partnerConfig{}, nil)
	word := regexp.MustCompile(`placeholder0[0-9a-f]{20}`)
	for _, tt := range []struct{ key, value, want string }{
		{"base_url", "${A}", "https://WORD.invalid"},
		{"base_url", "${A}/orders/${B}", "https://WORD.invalid/orders/WORD"},
		{"base_url", "${A}://${B}:${C}/a:${D}", "https://WORD:1/a:WORD"},
		{"base_url", "http://me:${A}@host:${B}", "http://me:WORD@host:1"},
		{"dsn", "${A}", "postgres://WORD.invalid/db"},
		{"dsn", "host=${A} port=${B}", "host=WORD port=1"},
		{"address", "${A}", "WORD.invalid:1"},
		{"address", "${A}:${B}", "WORD:1"},
		{"port", "${A}", "1"},
		{"token", "${A}:${B}", "WORD:WORD"},
		{"endpoint", "${A}", "WORD"},
		{"endpoint", "${A}/orders", "https://WORD.invalid/orders"},
	} {
		decoded, findings := loader.Decode(kind, tt.key+": '"+tt.value+"'")
		if findings != nil {
			t.Fatal(findings)
		}
		c := decoded.(*partnerConfig)
		onlyValue := c.BaseURL + c.DSN + c.Address + c.Port + c.Token + c.Endpoint
		if got := word.ReplaceAllString(onlyValue, "WORD"); got != tt.want {
			t.Errorf("%s: %s became %s, want %s", tt.key, tt.value, got, tt.want)
		}
	}
}

func TestPlaceholdersHideNoOtherMistake(t *testing.T) {
	t.Parallel()
	loader := newLoader(map[string]string{"SET": "many", "GONE_FILE": "testdata/gone"})
	loader.WithoutSecrets = true
	for settings, want := range map[string]string{
		"text: ${secret:GONE}\ncount: ${secret:SET}":     "count: cannot use this value (from SET)",
		"text: ${secret:A}${PLAIN}":                      "the environment variable PLAIN is not set",
		"routes: [{when: '.a == ${secret:A} and'}]":      "the jq ends too soon",
		"routes: [{when: '\"${secret:A}\"', weight: 0}]": "weight: must be at least 1",
	} {
		if _, findings := loader.Decode(mixedKind(), settings); len(findings) != 1 || !strings.Contains(findings[0].Message, want) {
			t.Errorf("%s: got %q, want one finding with %q", settings, findings, want)
		}
	}
}
