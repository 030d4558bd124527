package charset

import (
	"strings"
	"sync"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/ianaindex"
)

// searched has the charsets in which stored bodies are searched, by their names in upper case.
var searched = sync.OnceValue(func() map[string]Charset {
	names := strings.Fields("UTF-16 UTF-16LE UTF-16BE Shift_JIS EUC-JP EUC-KR GBK GB18030 Big5 latin1 cp1252")
	for _, e := range charmap.All {
		if name, err := ianaindex.MIME.Name(e); err == nil {
			names = append(names, name)
		}
	}
	byName := map[string]Charset{}
	for _, name := range names {
		if c, err := Lookup(name); err == nil {
			c.encoding = c.decoding()
			byName[strings.ToUpper(name)] = c
		}
	}
	return byName
})

// Spellings returns the bytes of a text in each charset where they differ from UTF-8, with the charsets' names in upper case.
func Spellings(text []byte) (names []string, spellings [][]byte) {
	if len(text) == 0 {
		return nil, nil
	}
	for name, c := range searched() {
		if encoded, err := c.Encode(text); err == nil && string(encoded) != string(text) {
			names = append(names, name)
			spellings = append(spellings, encoded)
		}
	}
	return names, spellings
}
