package config_test

import (
	"encoding/binary"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func invalidFiles(t testing.TB) map[string]string {
	t.Helper()
	paths, err := filepath.Glob("testdata/findings/*.yaml")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found %d files: %v", len(paths), err)
	}
	files := map[string]string{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		files[filepath.Base(path)] = string(data)
	}
	return files
}

func findingsOf(name, file string) string {
	env := map[string]string{"CACHE": "plenty", "HIDDEN": "hunter2 hunter3", "GONE_FILE": "testdata/hunter2"}
	_, findings := newLoader(env).Parse(name, []byte(file))
	return findings.String() + "\n"
}

func TestFindingsMatchGoldenFiles(t *testing.T) {
	for name, file := range invalidFiles(t) {
		t.Run(name, func(t *testing.T) {
			got := findingsOf(name, file)
			golden := filepath.Join("testdata/findings", strings.TrimSuffix(name, ".yaml")+".golden")
			if *update {
				if err := os.WriteFile(golden, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(golden)
			if err != nil {
				t.Fatal(err)
			}
			if got != string(want) {
				t.Errorf("got:\n%swant:\n%s", got, want)
			}
			if strings.Contains(got, "hunter") {
				t.Errorf("a finding contains a secret:\n%s", got)
			}
		})
	}
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func encodings(file string) map[string]string {
	crlf := strings.ReplaceAll(file, "\n", "\r\n")
	return map[string]string{
		"BOM": "\uFEFF" + file, "CRLF": crlf,
		"UTF-16LE": inUTF16(binary.LittleEndian, crlf), "UTF-16BE": inUTF16(binary.BigEndian, file),
	}
}

func TestEncodingDoesNotChangeFindings(t *testing.T) {
	for name, file := range invalidFiles(t) {
		for encoding, encoded := range encodings(file) {
			if got, want := findingsOf(name, encoded), findingsOf(name, file); got != want {
				t.Errorf("%s got:\n%swant:\n%s", encoding, got, want)
			}
		}
	}
}

func TestSyntaxErrorsSayWhatToWrite(t *testing.T) {
	for _, tt := range []struct{ file, position, advice string }{
		{"", "1:1", "the file is empty"},
		{"# only a comment\n---\n", "1:1", "the file is empty"},
		{"- a\n", "1:1", "expected a mapping with the channel's name and devices, but found a list"},
		{"devices:\n\t- name: a\n", "2:1", "spaces, not tabs"},
		{"name: a\n\tdevices: []\n", "2:1", "spaces, not tabs"},
		{"url: {{ .host }}/orders\n", "1:6", "single quotes, as in '{{ .id }}'"},
		{"url: {{ .ids[0] | tojson }}\n", "1:6", "as in '{{ .id }}'"},
		{"url:\n  {{ .x }} came\n", "2:3", "as in '{{ .id }}'"},
		{"a: {b: '{{ .b }}', url: {{ .x }}/hunter2}\n", "1:25", "as in '{{ .id }}'"},
		{"a: {url: http://a/{{ .x }}}\n", "1:19", "as in '{{ .id }}'"},
		{"a: got {{ .x }}: b\n", "1:16", "cannot begin a mapping"},
		{"cron: */5 * * * *\n", "1:7", "as in '*/5 * * * *'"},
		{"cron: * 9-17 * * MON-FRI # hunter2\n", "1:7", "as in '* 9-17 * * MON-FRI'"},
		{"a: {cron: */5 * * * *, for: 1m}\n", "1:11", "as in '*/5 * * * *'"},
		{"- cron: */15 9-17 * * 1,5\n", "1:9", "as in '*/15 9-17 * * 1,5'"},
		{"cron: @every 5s\n", "1:7", "as in '@every 5s'"},
		{"password: * hunter2\n", "1:11", "leading * as an alias"},
		{"a:\n\t\tb: 1\n", "2:1", "YAML: indent with spaces, not tabs\n"},
		{"jq: .order | {id: .id}\n", "1:17", "single quotes"},
		{"jq: {id: .id} | tojson\n", "1:15", "single quotes"},
		{"jq: [.items[]]\n", "1:12", "single quotes"},
		{"jq: @base64\n", "1:5", "single quotes"},
		{"batch: {max_count: ${N}}\n", "1:21", "${NAME} inside brackets"},
		{`jq: "\(.a)"`, "1:6", "use single quotes"},
		{"name: 'a\ndevices: []\n", "1:7", "never closed"},
		{"name: a\ndevices\ndescription: b\n", "2:1", "space after the colon"},
		{"password: *hunter2\n", "1:11", "no anchor above"},
		{"name: a\ndescription: caf\xe9 au lait\n", "2:18", "save the file as UTF-8"},
		{"name: " + strings.Repeat("[", 20_000), "1:10007", "nested too deeply"},
		{"name: &a [*a]\n", "1:11", "inside its own anchor"},
		{"&a {<<: *a}\n", "1:9", "inside its own anchor"},
		{strings.Repeat("#", 1<<20+1), "1:1", "larger than the limit of 1MB"},
	} {
		got := findingsOf("f", tt.file)
		if !strings.HasPrefix(got, "f:"+tt.position+": ") || !strings.Contains(got, tt.advice) ||
			strings.Count(got, "\n") != 1 || strings.Contains(got, "hunter") {
			t.Errorf("%.40q: got %swant one finding at %s with %q", tt.file, got, tt.position, tt.advice)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, file := range invalidFiles(f) {
		f.Add(file)
	}
	f.Add(orders)
	shape := regexp.MustCompile(`^f:[1-9]\d*:[1-9]\d*: .+$`)
	f.Fuzz(func(t *testing.T, file string) {
		channel, findings := newLoader(nil).Parse("f", []byte(file))
		if (channel == nil) == (findings == nil) {
			t.Fatalf("got channel %v with findings %v, want one or the other", channel, findings)
		}
		for _, finding := range findings {
			if !shape.MatchString(finding.String()) {
				t.Errorf("%q is not one positioned line", finding)
			}
		}
	})
}
