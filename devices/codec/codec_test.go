package codec_test

import (
	"bytes"
	"compress/gzip"
	"crypto/aes"
	"crypto/cipher"
	"encoding/hex"
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/codec"
	"github.com/sluice-engine/sluice/devices/devicetest"
)

const (
	zeroKey  = "AAAAAAAAAAAAAAAAAAAAAA=="
	otherKey = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"
)

func formats() []string { return []string{"gzip", "zstd", "base64", "aes-gcm\nkey: " + zeroKey} }

func process(t *testing.T, settings, body string) (string, devices.Result) {
	t.Helper()
	m := devices.NewMessage([]byte(body))
	result := devicetest.Open(t, codec.Kind(), settings).Process(t.Context(), m)
	return string(m.Body()), result
}

func convert(t *testing.T, settings, body string) string {
	t.Helper()
	got, result := process(t, settings, body)
	if result != devices.Pass() {
		t.Fatalf("%s: got %+v", settings, result)
	}
	return got
}

func unhex(digits string) string {
	b, _ := hex.DecodeString(digits)
	return string(b)
}

// zstdFrame returns a frame that contains "hi" and declares a window of 2^log
// bytes.
func zstdFrame(log byte) string {
	return "\x28\xb5\x2f\xfd\x00" + string([]byte{(log - 10) << 3}) + "\x11\x00\x00hi"
}

func TestContract(t *testing.T) {
	for _, format := range formats() {
		devicetest.CheckProcessor(t, codec.Kind(), "encode: "+format)
		devicetest.CheckProcessor(t, codec.Kind(), "decode: "+format)
	}
}

func TestRoundTripsUpToTheLimit(t *testing.T) {
	for _, format := range formats() {
		for _, body := range []string{"", "\x00\xff\r\n", strings.Repeat("ab", 512)} {
			packed := convert(t, "encode: "+format, body)
			if got := convert(t, "max_size: 1KB\ndecode: "+format, packed); got != body {
				t.Errorf("%s: %q came back as %q", format, body, got)
			}
		}
	}
}

func TestDecodesWhatOthersWrite(t *testing.T) {
	// The second test case of the GCM specification.
	vector := unhex("000000000000000000000000" + "0388dace60b6a392f328c2b971b2fe78" + "ab6e47d42cec13bdf53a67b21257bddf")
	for _, c := range [][3]string{
		{"base64", "\uFEFF+/+/\r\naGk=\r\n", "\xfb\xff\xbfhi"},
		{"base64", "-_-_aGk", "\xfb\xff\xbfhi"},
		{"gzip", strings.Repeat(convert(t, "encode: gzip", "hi"), 2), "hihi"},
		{"zstd\nmax_size: 4B", zstdFrame(23) + zstdFrame(10), "hihi"},
		{"aes-gcm\nkey: " + zeroKey, vector, string(make([]byte, 16))},
		{"aes-gcm\nkey: " + otherKey + "\nold_keys: ['" + strings.Repeat("0", 32) + "']", vector, string(make([]byte, 16))},
	} {
		if got := convert(t, "decode: "+c[0], c[1]); got != c[2] {
			t.Errorf("%s: got %q, want %q", c[0], got, c[2])
		}
	}
}

func TestOthersReadWhatItWrites(t *testing.T) {
	r, err := gzip.NewReader(strings.NewReader(convert(t, "encode: gzip", "hi")))
	if err != nil {
		t.Fatal(err)
	}
	if plain, err := io.ReadAll(r); err != nil || string(plain) != "hi" {
		t.Errorf("gzip: got %q, %v", plain, err)
	}

	const settings = "encode: aes-gcm\nkey: " + otherKey
	sealed, again := []byte(convert(t, settings, "hi")), []byte(convert(t, settings, "hi"))
	block, _ := aes.NewCipher([]byte(unhex(otherKey)))
	gcm, _ := cipher.NewGCM(block)
	if plain, err := gcm.Open(nil, sealed[:12], sealed[12:], nil); err != nil || string(plain) != "hi" || bytes.Equal(sealed[:12], again[:12]) {
		t.Errorf("aes-gcm: got %q, %v from %x, and then %x", plain, err, sealed, again)
	}
}

func TestBadBodiesFailPermanently(t *testing.T) {
	gzipped, sealed := convert(t, "encode: gzip", "hi"), convert(t, "encode: aes-gcm\nkey: "+zeroKey, "hi")
	for _, c := range [][3]string{
		{"decode: gzip", "", "empty"},
		{"decode: gzip", "this is plain text", "another format"},
		{"decode: gzip", gzipped[:len(gzipped)-1], "cut short"},
		{"decode: gzip", gzipped[:len(gzipped)-1] + "\x01", "damaged"},
		{"decode: gzip", gzipped + "and some more text", "follow its end"},
		{"decode: zstd", "", "empty"},
		{"decode: zstd", gzipped, "another format"},
		{"decode: zstd", zstdFrame(10)[:10], "cut short"},
		{"decode: zstd", zstdFrame(10)[:5], "cut short"},
		{"decode: zstd", zstdFrame(27), "window larger than the limit of 64MB"},
		{"decode: zstd\nmax_size: 1MB", zstdFrame(24), "window larger than the limit of 8MB"},
		{"decode: base64", "aGk!", "byte 3"},
		{"encode: base64\nmax_size: 3B", "hi", "larger than 3B, which is max_size"},
		{"decode: aes-gcm\nkey: " + zeroKey, "short", "has 5 bytes"},
		{"decode: aes-gcm\nkey: " + zeroKey, sealed + "x", "no key fits"},
		{"decode: aes-gcm\nkey: " + otherKey, sealed, "no key fits"},
	} {
		if body, got := process(t, c[0], c[1]); !got.Permanent || !strings.Contains(got.Reason, c[2]) || body != c[1] {
			t.Errorf("%s on %q: got %+v, want %q", c[0], c[1], got, c[2])
		}
	}
}

func TestABombIsStoppedAtTheLimit(t *testing.T) {
	for _, format := range []string{"gzip", "zstd"} {
		gigabyte := strings.Repeat(convert(t, "encode: "+format, string(make([]byte, devices.MB))), 1024)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, got := process(t, "max_size: 2MB\ndecode: "+format, gigabyte)
		runtime.ReadMemStats(&after)
		if used := devices.Size(after.TotalAlloc - before.TotalAlloc); !strings.Contains(got.Reason, "larger than 2MB") || used > 32*devices.MB {
			t.Errorf("%s: got %+v after allocating %d bytes", format, got, used)
		}
	}
}

func TestRefusedSettings(t *testing.T) {
	for settings, want := range map[string]string{
		"":                                   "set encode or decode",
		"encode: gzip\ndecode: zstd":         "one way",
		"encode: gzip\nkey: hunter22":        "only aes-gcm",
		"decode: gzip\nmax_size: 0":          "more than 0",
		"encode: aes-gcm":                    "needs a key",
		"encode: aes-gcm\nkey: hunter22":     "has 6 bytes",
		"encode: aes-gcm\nkey: hunter22!":    "neither base64 nor hex",
		"encode: aes-gcm\nold_keys: [zzzzz]": "only decode",
		"decode: aes-gcm\nkey: " + zeroKey + "\nold_keys: [hunter22]": "has 6 bytes",
	} {
		if findings := devicetest.Refuse(t, codec.Kind(), settings, want); strings.Contains(findings, "hunter") {
			t.Errorf("a finding shows the key: %s", findings)
		}
	}
}
