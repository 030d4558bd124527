package redact_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/redact"
)

func TestASecretIsFoundHoweverAPartnerEscapesIt(t *testing.T) {
	r := redact.New("k/+& é😀")
	for text, found := range map[string]bool{
		`k\/+& é😀`:                                      true,
		`k\/+& \u00e9\ud83d\ude00`:                      true,
		`k/\u002B\u0026 \u00E9\uD83D\uDE00`:             true,
		`k\\\/+& \\u00e9\\ud83d\\ude00`:                 true,
		`k/+& \xc3\xa9\U0001f600`:                       true,
		`k%2f%2b%26+%c3%a9%f0%9f%98%80`:                 true,
		`k%252F%252B%2526%2520é😀`:                       true,
		`k&#x2F;&#43;&amp; &eacute;&#128512;`:           true,
		`k/+&amp;amp; é😀`:                               true,
		`k\/+& \u00e8\ud83d\ude00`:                      false,
		`k/ & é😀`:                                       false,
		`k/+& é\ud83d`:                                  false,
		`k%2 k%25 k&; k&# k\u00 k\x k\Uffffffff k\\ k\`: false,
	} {
		want := "<" + text
		if found {
			want = "<" + redact.Mask
		}
		if got := r.String("<" + text); got != want || r.ContainsSecret([]byte(text)) != found {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestAnyMixOfEscapesIsMasked(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	alphabet := []rune(`\\%&+/"25;uxé`)
	formats := []string{"%c", `\u%04x`, `\\u%04X`, "&#%d;", "&#x%x;", "%%%02x"}
	for range 2000 {
		var secret, text strings.Builder
		for range 1 + random.IntN(20) {
			char := alphabet[random.IntN(len(alphabet))]
			secret.WriteRune(char)
			fmt.Fprintf(&text, formats[random.IntN(len(formats))], char)
		}
		if got := redact.New(secret.String()).String(text.String()); got != redact.Mask {
			t.Fatalf("%s, spelled %s, became %s", &secret, &text, got)
		}
	}
}

func TestASecretOfBackslashesDoesNotStallTheSearch(t *testing.T) {
	if redact.New(strings.Repeat(`\`, 40) + "x").ContainsSecret([]byte(strings.Repeat(`\`, 100))) {
		t.Error("the secret was found")
	}
}
