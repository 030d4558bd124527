package file

import (
	"encoding/pem"
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/testkit/sftptest"
)

const sftpLogin = "\npassword: pw-secret\nknown_hosts: k"

func TestRefusedRemoteSettings(t *testing.T) {
	encrypted := encryptKey(t, sftptest.Start(t).PrivateKey, "open")
	for settings, want := range map[string]string{
		"sftp://u:hunter2@host/a" + sftpLogin:                                   "a password in the URL",
		"sftp://u:hunter2/x@host/a" + sftpLogin:                                 "no password in it",
		"s3://key:hunter2@bucket/a":                                             "no credentials in it",
		"ftp://u:hunter2@host/a":                                                "no other kind of URL",
		"sftp://host/a" + sftpLogin:                                             "sftp://user@host/path",
		"sftp://u@/a" + sftpLogin:                                               "needs a host",
		"sftp://u@host:in/a" + sftpLogin:                                        "port",
		"sftp://u@host/a\nknown_hosts: k":                                       "password or private_key",
		"sftp://u@host/a\npassword: pw-secret":                                  "always checked",
		"sftp://u@host/a\nhost_key: x" + sftpLogin:                              "either host_key or known_hosts",
		"sftp://u@host/a\npassword: pw-secret\nhost_key: SHA256:abc":            "not a fingerprint",
		"sftp://u@host/a\nprivate_key: /keys/hunter2" + sftpLogin:               "not a file's name",
		"sftp://u@host/a\npassphrase: hunter2" + sftpLogin:                      "add private_key",
		fmt.Sprintf("sftp://u@host/a\nprivate_key: %q%s", encrypted, sftpLogin): "passphrase is missing",
		"sftp://u@host/a\nregion: eu-west-1" + sftpLogin:                        "are for S3",
		"local/a\npassword: hunter2":                                            "are for SFTP",
		"s3://bucket/a/../b":                                                    ". or ..",
		"s3://bucket//a":                                                        "empty name",
		"s3://bucket/a\nendpoint: host":                                         "endpoint must be",
		"s3://bucket/a\nrole_session_name: abc":                                 "add role_arn",
	} {
		found := devicetest.Refuse(t, ReadKind(), "folder: "+settings, want) + devicetest.Refuse(t, WriteKind(), "path: "+settings, want)
		if strings.Contains(found, "hunter2") {
			t.Errorf("a secret is shown in %s", found)
		}
	}
	pkcs8 := pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: []byte("key")})
	devicetest.Refuse(t, ReadKind(), fmt.Sprintf("folder: sftp://u@host/a\nprivate_key: %q\npassphrase: open%s", pkcs8, sftpLogin), "ssh-keygen -p")
	devicetest.Refuse(t, ReadKind(), "folder: s3://bucket\nsingleton: false", "only one may read it")
	devicetest.Refuse(t, WriteKind(), "path: s3://bucket/a\nappend: true", "append needs a local file")
	devicetest.Refuse(t, WriteKind(), "path: s3://bucket", "file's name")
	for _, path := range []string{"s3://{{ .a }}/f", "s3://bucket{{ .a }}/f", "sftp://{{ .a }}@host/f", "sftp://u@host{{ .a }}/f", "s{{ .a }}://bucket/f"} {
		devicetest.Refuse(t, WriteKind(), "path: '"+path+"'", "a placeholder cannot choose")
	}
}

func TestRemoteSettingsNeedNoSecretsToBeChecked(t *testing.T) {
	loader := config.Loader{Kinds: []devices.Kind{ReadKind(), WriteKind()}, WithoutSecrets: true, WithoutVariables: true}
	for _, settings := range []string{
		"'sftp://${U}@${H}:${P}/a', password: '${secret:A}', host_key: '${K}'",
		"'sftp://u@[::1]/~/a', private_key: '${secret:A}', passphrase: '${secret:B}', known_hosts: '${K}'",
		"'${URL}/a', password: '${secret:A}', host_key: ['${K}', '${L}']",
		"'s3://${B}/a', endpoint: '${E}', region: '${R}', role_arn: '${ROLE}', external_id: '${secret:A}'",
	} {
		const text = "name: c\ndevices:\n- {name: in, type: file-read, folder: %s}\n- {name: q, type: queue}\n- {name: out, type: file-write, path: %[1]s}"
		channel, findings := loader.Parse("c.yaml", fmt.Appendf(nil, text, settings))
		if findings != nil {
			t.Fatalf("%s: %v", settings, findings)
		}
		_, err := channel.Devices[2].Config.(devices.Rehearser).Rehearse(devicetest.Env(t), nil)
		must(t, err)
	}
}

func TestChannelsCannotShareARemoteFolder(t *testing.T) {
	configOf := func(settings string) *ReadConfig {
		return devicetest.Config(t, ReadKind(), "folder: "+settings).(*ReadConfig)
	}
	first := configOf("s3://bucket/in")
	for settings, want := range map[string]int{"S3://bucket/in/": 1, "s3://other/in": 0, "s3://bucket/in\nendpoint: http://127.0.0.1:1": 0} {
		if got := first.ValidatePeer("other", configOf(settings)); len(got) != want {
			t.Errorf("%s: got %v", settings, got)
		}
	}
}

func TestARemotePathCannotGiveOneNameForDifferentValues(t *testing.T) {
	for _, name := range []string{
		"{{ .a }}-{{ .b }}.json", "{{ .a }}{{ .b }}", "{{ .a }}%{{ .b }}", "{{ .a }}/{{ .b }}_{{ .c }}",
		"{{ $id }}{{ .a }}", "{{ .a }}0{{ $id }}", "{{ .a }}-{{ $id }}-{{ .b }}", "{{ $id | length }}-{{ .a }}",
	} {
		devicetest.Refuse(t, WriteKind(), "path: 's3://bucket/"+name+"'", "write + or / between them")
		devicetest.Refuse(t, WriteKind(), "path: 'sftp://u@host/"+name+"'"+sftpLogin, "can give the same name")
		devicetest.Config(t, WriteKind(), "path: 'local/"+name+"'")
	}
	for _, name := range []string{
		"{{ .a }}+{{ .b }}.json", "{{ .a }}/x-{{ .b }}", `{{ "\(.a)-\(.b)" }}`, "{{ .a }}-{{$id}}.json", "{{ $id }}_{{ .a }}-{{ .b }}",
		"{{ .a }}-{{ .b }}/{{ $id }}", "{{ {a: {b: 1}}.a.b }}-{{ $id }}", "{{ .a }}{{ $idempotency_key }}{{ .b }}",
	} {
		devicetest.Config(t, WriteKind(), "path: 's3://bucket/"+name+"'")
	}
}
