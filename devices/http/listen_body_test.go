package http_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	httpdevice "github.com/sluice-engine/sluice/devices/http"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

const asGzip = "Content-Encoding: gzip"

func gzipOf(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text)) // a buffer takes everything
	w.Close()
	return out.String()
}

func TestAGzipBodyIsStoredDecompressed(t *testing.T) {
	emit, kept := recorder()
	address, _ := listen(t, "allow_anonymous: true\nheaders: [Content-Encoding, Content-Length, Content-MD5]", emit)
	for encoding, body := range map[string]string{
		"gzip": gzipOf("hello"), "GZip": gzipOf("hel") + gzipOf("lo"), "X-GZIP": gzipOf("hello"), "identity, gzip": gzipOf("hello"),
	} {
		post(address, body, "Content-Encoding: "+encoding, "Content-MD5: abc").want(t, 202, "")
		if len(kept) != 1 {
			t.Fatalf("%s: %d messages were emitted", encoding, len(kept))
		}
		if m := <-kept; string(m.Body()) != "hello" || !maps.Equal(m.Meta, devices.Metadata{"header_content_length": devices.Text("5")}) {
			t.Errorf("%s: got %q with %v", encoding, m.Body(), m.Meta)
		}
	}
}

func TestBodiesThatStayAsSent(t *testing.T) {
	body := gzipOf("hello")
	for _, c := range [][2]string{
		{"", "Content-Type: application/gzip"}, {"", "Content-Encoding: Identity"},
		{"decompress: false", asGzip}, {"decompress: false", "Content-Encoding: zstd"},
	} {
		emit, kept := recorder()
		address, _ := listen(t, "allow_anonymous: true\n"+c[0], emit)
		post(address, body, c[1]).want(t, 202, "")
		if len(kept) != 1 || string((<-kept).Body()) != body {
			t.Errorf("%q: the body was not stored as sent", c)
		}
	}
}

func TestRefusedEncodings(t *testing.T) {
	emit, kept := recorder()
	address, _ := listen(t, "allow_anonymous: true\nmax_body: 1KB", emit)
	good := gzipOf("hello")
	for _, encoding := range []string{"br", "deflate", "gzip, gzip", "gzip, br"} {
		r := post(address, good, "Content-Encoding: "+encoding)
		r.want(t, 415, encoding)
		if r.header.Get("Accept-Encoding") != "gzip" {
			t.Errorf("%s: got the headers %v", encoding, r.header)
		}
	}
	wrongChecksum := good[:len(good)-8] + "0000" + good[len(good)-4:]
	for _, body := range []string{"", "this is plain text", good[:len(good)-1], good[:12], wrongChecksum, good + "this comes after the end"} {
		post(address, body, asGzip).want(t, 400, "not gzip, or is damaged")
	}

	// Neither request ever ends, so the refusal must come without waiting for the
	// end.
	for _, start := range []string{gzipOf(strings.Repeat("x", 100_000)), strings.Repeat(gzipOf(""), 100)} {
		next := begin(t, address, "POST / HTTP/1.1\r\nHost: a\r\n"+asGzip+"\r\nTransfer-Encoding: chunked\r\n\r\n")
		next(fmt.Sprintf("%x\r\n%s\r\n", len(start), start)).want(t, 413, "1KB")
	}
	post(address, gzipOf(strings.Repeat("x", 1025)), asGzip).want(t, 413, "decompressed")
	post(address, gzipOf(strings.Repeat("x", 1024)), asGzip).want(t, 202, "")
	if len(kept) != 1 {
		t.Errorf("%d messages were emitted", len(kept))
	}
}

func TestASignatureMayCoverEitherFormOfAGzipBody(t *testing.T) {
	emit, kept := recorder()
	address, _ := listen(t, "signature: {scheme: stripe, secret: [other, xyzzy]}", emit)
	const plain = `{"id":"evt_1"}`
	compressed := gzipOf(plain)
	for _, signed := range []string{plain, compressed} {
		headers := append(signedAs("stripe", "xyzzy", "", signed, 0), asGzip)
		post(address, compressed+gzipOf(" "), headers...).want(t, 401, "does not match")
		post(address, compressed, headers...).want(t, 202, "")
		if len(kept) != 1 {
			t.Fatalf("%d messages were emitted", len(kept))
		}
		if m := <-kept; string(m.Body()) != plain || m.SourceID != "evt_1" {
			t.Errorf("got %+v", m)
		}
	}
}

func TestTheBudgetCountsADecompressedBody(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: runs an engine on PostgreSQL")
	}
	t.Parallel()
	address := freeAddress(t)
	node := enginetest.Start(t, enginetest.Setup{
		Kinds: []devices.Kind{httpdevice.ListenKind()}, Options: engine.Options{MemoryBudget: 8 * devices.MB},
		Channels: []string{`{name: c, devices: [{name: in, type: http-listen, listen: "` + address + `", allow_anonymous: true, max_body: 1MB}, {name: store, type: queue}]}`},
	})
	awaitPort(t, address)
	awaitUse := func(want devices.Size) {
		t.Helper()
		enginetest.Eventually(t, func() error {
			if use := node.Memory()[0]; use.Used != want {
				return fmt.Errorf("the budget has %+v, want %d in use", use, want)
			}
			return nil
		})
	}
	half := gzipOf(strings.Repeat("x", 200_000))
	rest := begin(t, address, fmt.Sprintf("POST / HTTP/1.1\r\nHost: a\r\n%s\r\nContent-Length: %d\r\n\r\n%s", asGzip, 2*len(half), half))
	awaitUse(devices.MB)
	rest(half).want(t, 202, "")
	post(address, strings.Repeat(half, 6), asGzip).want(t, 413, "1MB")
	post(address, half+half[:20], asGzip).want(t, 400, "")
	awaitUse(0)
}
