package main

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestALogDeviceThatEncodesASecretKeepsItOutOfTheServersLog(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const secret = "first-s3cret-value"
	p := serveCapped(t, []string{"KEY=" + secret}, writeChannel(t, `
name: orders
devices:
- {name: store, type: queue}
- {name: note, type: log, message: '{{ "${secret:KEY}" | @base64 }}', server: true}
`), pgtest.URL(t))
	p.addOperator().expect("POST "+store+"/messages", "7", 201)
	p.awaitQueue("store", counts{Processed: 1})
	p.kill()
	log := p.stderr.String()
	if strings.Contains(log, base64.StdEncoding.EncodeToString([]byte(secret))) || !strings.Contains(log, "a restricted line") {
		t.Errorf("the server's log is:\n%s", log)
	}
}
