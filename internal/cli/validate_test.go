package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
)

func TestValidateWithoutSecretsSaysWhatItLeftOut(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "c.yaml")
	const channel = "name: c\ndevices:\n- name: q\n  type: queue\n  cache: ${UNSET_CACHE}\n  external_access:\n    token: ${secret:UNSET_TOKEN}\n"
	if err := os.WriteFile(file, []byte(channel), 0o600); err != nil {
		t.Fatal(err)
	}
	validate := func(code int, flags ...string) string {
		var out strings.Builder
		if got := Run(append([]string{"validate", file}, flags...), nil, &out, &out); got != code {
			t.Errorf("%v exits with %d, want %d", flags, got, code)
		}
		return out.String()
	}
	want := file + ":5:10: cache: not checked without UNSET_CACHE\n" +
		file + ":7:12: external_access.token: not checked without UNSET_TOKEN\n" +
		file + ": the channel c is valid, as far as it was checked\n"
	if got := validate(0, "--without-secrets"); got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
	for _, tt := range []struct {
		code        int
		flags       []string
		full, empty string
	}{
		{code: 1, flags: []string{"--json"}, full: "findings", empty: "unchecked"},
		{code: 0, flags: []string{"--json", "--without-secrets"}, full: "unchecked", empty: "findings"},
	} {
		var result map[string]any
		if err := json.Unmarshal([]byte(validate(tt.code, tt.flags...)), &result); err != nil {
			t.Fatal(err)
		}
		full := result[tt.full].([]any)
		empty := result[tt.empty].([]any)
		first := full[0].(map[string]any)
		if result["valid"] != (tt.code == 0) || len(result["channels"].([]any)) != 1-tt.code || len(full) != 2 || len(empty) != 0 ||
			first["file"] != file || first["line"] != 5.0 || first["column"] != 10.0 || !strings.Contains(first["message"].(string), "UNSET_CACHE") {
			t.Errorf("%v gives %v", tt.flags, result)
		}
	}
}

func TestSchemaHasTheKindsOfItsBinary(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	code := Run([]string{"schema"}, []devices.Kind{devices.ProcessorKind("stamp", "Stamps a message.", struct{}{}, nil)}, &out, &out)
	if code != 0 || !json.Valid([]byte(out.String())) || !strings.Contains(out.String(), "Stamps a message.") {
		t.Errorf("exit code %d, with %.200s", code, out.String())
	}
}
