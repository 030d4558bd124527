package config_test

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine/config"
)

func TestTheFileTextHasItsSecretsMasked(t *testing.T) {
	const head = "# Zoë's orders\nname: c\ndevices:\n\n- {name: q, type: queue}   # kept\n- name: out\n  type: http-send\n"
	const url = "  url: http://127.0.0.1/${PATH_PART:-x}\n"
	header := func(value string) string {
		return url + "  headers:\n    X-Api-Key: " + value + "\n    Accept: text/plain\n"
	}
	env := map[string]string{"PATH_PART": "filled", "TOKEN": "from-the-environment"}
	loader := config.Loader{Kinds: builtin.Kinds(), Env: func(name string) (string, bool) { return env[name], env[name] != "" }}
	for written, want := range map[string]string{
		header("hunter22 # old"):                                                   header("[redacted] # old"),
		header("abc"):                                                              header("[redacted]"),
		header(`'hun''ter22'`):                                                     header(`'[redacted]'`),
		header(`"\x68unter\u00322"`):                                               header(`"[redacted]"`),
		header("\"hun\\\n      ter22\""):                                           header(`"[redacted]"`),
		header("hunter\n      twenty"):                                             header("[redacted]"),
		header(">- # why\n      hunter\n      twenty"):                             header(">- # why\n      [redacted]"),
		header("&key !!str hunter22"):                                              header("&key !!str [redacted]"),
		header("${secret:TOKEN}"):                                                  header("${secret:TOKEN}"),
		header("${secret:TOKEN:-hunter22}"):                                        header("${secret:TOKEN:-[redacted]}"),
		header("hun$${ter}22"):                                                     header("[redacted]"),
		url + "  # password: hunter22\n":                                           url + "  # password: [redacted]\n",
		url + "  headers: {A: é, Cookie: 'a''b'}\n":                                url + "  headers: {A: é, Cookie: '[redacted]'}\n",
		"  url: 'http://u:hun''ter22@127.0.0.1/'\n":                                "  url: 'http://u:[redacted]@127.0.0.1/'\n",
		"  url: http://127.0.0.1/?token=${TOKEN:-hunter22}\n":                      "  url: http://127.0.0.1/?token=${TOKEN:-[redacted]}\n",
		url + "- {name: r, type: queue, external_access: {token: 'ab${TOKEN}'}}\n": url + "- {name: r, type: queue, external_access: {token: '[redacted]${TOKEN}'}}\n",
	} {
		file := head + written
		inUTF16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(file)
		for _, saved := range []string{file, "\uFEFF" + strings.ReplaceAll(file, "\n", "\r\n"), inUTF16} {
			channel, findings := loader.Parse("c.yaml", []byte(saved))
			if findings != nil {
				t.Errorf("%s\nhas findings: %v", written, findings)
			} else if got := channel.MaskedText; got != head+want {
				t.Errorf("%q is shown as\n%s", saved, got)
			}
		}
	}
}
