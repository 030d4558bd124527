package builtin_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine/config"
)

func TestClashesBetweenChannels(t *testing.T) {
	const listen, read = "type: http-listen, allow_anonymous: true, listen: ", "type: file-read, folder: "
	for _, c := range []struct{ first, second, want string }{
		{listen + "'127.0.0.1:8081'", listen + "'localhost:8081'", "path: the channel a already listens"},
		{listen + "':8081', path: /x", listen + "'0.0.0.0:8081', path: /x", "path: the channel a already listens"},
		{listen + "':8081'", listen + "':8081', path: /b, tls: {cert_file: c, key_file: k}", "tls: the channel a listens on this address with other tls"},
		{listen + "':8081'", listen + "'127.0.0.1:8081', path: /b", "listen: the channel a has this port too"},
		{listen + "'[::1]:8081'", listen + "':8081', path: /b", "listen: the channel a has this port too"},
		{listen + "':8081'", listen + "nowhere", "listen: write HOST:PORT"},
		{listen + "':8081'", listen + "':8081', path: /b", ""},
		{listen + "':8081'", listen + "':18081'", ""},
		{listen + "'127.0.0.1:8081'", listen + "'127.0.0.2:8081'", ""},
		{listen + "':8081'", read + "in", ""},
		{read + "in, pattern: '*.csv'", read + "./in/, pattern: '*.CSV'", "folder: the channel a takes the same files"},
		{read + "in", read + "in, pattern: '*.csv'", "folder: the channel a takes the same files"},
		{read + "in, pattern: '*.xml'", read + "in, pattern: '*.csv'", ""},
		{read + "in, marker: .a", read + "in, marker: .b", ""},
		{read + "in", read + "in/done", ""},
	} {
		files := fstest.MapFS{}
		for name, source := range map[string]string{"a": c.first, "b": c.second} {
			files[name+".yaml"] = &fstest.MapFile{Data: fmt.Appendf(nil, "name: %s\ndevices:\n- {name: in, %s}\n- {name: q, type: queue}", name, source)}
		}
		channels, findings := config.Loader{Kinds: builtin.Kinds()}.LoadFS(files)
		ok := len(channels) == 2 && len(findings) == 0
		if c.want != "" {
			ok = len(channels) == 1 && len(findings) == 1 && findings[0].File == "b.yaml" && findings[0].Line == 3 && strings.HasPrefix(findings[0].Message, c.want)
		}
		if !ok {
			t.Errorf("%s beside %s: got %d channels and %v, want %q", c.second, c.first, len(channels), findings, c.want)
		}
	}
}
