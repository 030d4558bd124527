package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/testkit/proptest"
)

func TestSubstitution(t *testing.T) {
	file := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(file, []byte(" from file\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	env := map[string]string{
		"A": "a", "EMPTY": "", "YAML": "x: [1, #2\n", "AGAIN": "${A}",
		"FILED_FILE": file, "BOTH": "direct", "BOTH_FILE": file,
	}
	for raw, want := range map[string]string{
		"${A}-${A}":          "a-a",
		"<${EMPTY}>":         "<>",
		"${A:-b}":            "a",
		"${U:-b:-c}":         "b:-c",
		"${EMPTY:-b}":        "b",
		"${U:-${V:-${A}}}!":  "a!",
		"${A:-${UNSET}}":     "a",
		"${U:-{b}}":          "{b}",
		"$${A} $A $$ ${A}$":  "${A} $A $$ a$",
		"${YAML}":            "x: [1, #2\n",
		"${AGAIN}":           "${A}",
		"${secret:A}":        "a",
		"${secret:FILED}":    " from file",
		"${secret:BOTH}":     "direct",
		"${secret:U:-plain}": "plain",
	} {
		if got := decode[mixedConfig](t, mixedKind(), env, "text: '"+raw+"'").Text; got != want {
			t.Errorf("%s: got %q, want %q", raw, got, want)
		}
	}
}

func TestASecretFileMayHaveAByteOrderMark(t *testing.T) {
	for _, saved := range []string{"\uFEFFkey\r\n", "\xff\xfek\x00e\x00y\x00\r\x00\n\x00"} {
		file := filepath.Join(t.TempDir(), "secret")
		if err := os.WriteFile(file, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := decode[mixedConfig](t, mixedKind(), map[string]string{"S_FILE": file}, "text: ${secret:S}").Text; got != "key" {
			t.Errorf("%q was read as %q", saved, got)
		}
	}
}

func TestSecretFileOverTheLimit(t *testing.T) {
	file := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(file, make([]byte, 2*devices.KB), 0o600); err != nil {
		t.Fatal(err)
	}
	loader := newLoader(map[string]string{"S_FILE": file})
	loader.MaxFileSize = devices.KB
	if _, findings := loader.Decode(mixedKind(), "text: ${secret:S}"); !strings.Contains(findings.String(), "limit of 1KB") {
		t.Errorf("got %v", findings)
	}
}

func TestNilEnvUsesTheProcessEnvironment(t *testing.T) {
	t.Setenv("SLUICE_TEST_TEXT", "here")
	decoded, findings := config.Loader{}.Decode(mixedKind(), "text: ${SLUICE_TEST_TEXT}")
	if findings != nil || decoded.(*mixedConfig).Text != "here" {
		t.Errorf("got %+v, %v", decoded, findings)
	}
}

func TestAVariableIsTextInTemplatesAndJQStrings(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"{{", "}}", "{", "}", ".a", `"`, `\`, `\(`, ")", "#", "\n", "é", "${V}"})
	proptest.Check(t, func(rt *rapid.T) {
		value := strings.Join(rapid.SliceOf(pieces).Draw(rt, "value"), "")
		decoded, findings := newLoader(map[string]string{"V": value}).Decode(shapeKind(), `template: '{${V}|${U:-{{ .a }}}|{{ "${V}" }}'`)
		if findings != nil {
			rt.Fatal(findings)
		}
		got, err := decoded.(*shapeConfig).Template.Render(t.Context(), devices.NewMessage([]byte(`{"a":1}`)), nil)
		if want := "{" + value + "|1|" + value; err != nil || got != want {
			rt.Fatalf("got %q, %v, want %q", got, err, want)
		}
	})
}

func TestAVariableOutsideAJQStringIsCode(t *testing.T) {
	jq := decode[shapeConfig](t, shapeKind(), map[string]string{"MIN": "10"}, "jq: .total > ${MIN}").JQ
	if above, err := jq.Test(t.Context(), devices.NewMessage([]byte(`{"total":11}`))); err != nil || !above {
		t.Errorf("got %v, %v", above, err)
	}
}
