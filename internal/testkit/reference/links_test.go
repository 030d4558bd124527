package reference_test

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	codeBlock      = regexp.MustCompile("(?ms)^```.*?^```$")
	codeSpan       = regexp.MustCompile("`[^`\n]*`")
	markdownLink   = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading        = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor    = regexp.MustCompile(`[^\pL\pN_ -]`)
	mentionOfAPage = regexp.MustCompile(`\bdocs/[\w/-]+\.md(#[\w-]+)?`)
)

func TestRelativeLinksResolve(t *testing.T) {
	root := os.DirFS(repositoryRoot)
	for _, page := range filesWith(t, root, ".md") {
		prose := codeBlock.ReplaceAllString(readFile(t, root, page), "")
		prose = codeSpan.ReplaceAllString(prose, "")
		for _, link := range markdownLink.FindAllStringSubmatch(prose, -1) {
			if strings.Contains(link[1], "://") {
				continue
			}
			err := resolve(root, page, link[1])
			if err != nil {
				t.Errorf("%s links to %s: %v", page, link[1], err)
			}
		}
	}
}

func TestPagesNamedInSourceFilesExist(t *testing.T) {
	root := os.DirFS(repositoryRoot)
	for _, file := range filesWith(t, root, ".go", ".yaml", ".yml", ".service", ".html") {
		for _, mention := range mentionOfAPage.FindAllString(readFile(t, root, file), -1) {
			err := resolve(root, "README.md", mention)
			if err != nil {
				t.Errorf("%s names %s: %v", file, mention, err)
			}
		}
	}
}

func TestResolveFindsBrokenLinks(t *testing.T) {
	root := fstest.MapFS{"guides/a.md": {Data: []byte("# The `http-send` device\n\n```sh\n# comment\n```\n")}}
	for link, valid := range map[string]bool{
		"a.md": true, "../guides": true, "#the-http-send-device": true,
		"b.md": false, "a.md#other": false, "#comment": false,
	} {
		err := resolve(root, "guides/a.md", link)
		if (err == nil) != valid {
			t.Errorf("%s: got the error %v, want valid = %t", link, err, valid)
		}
	}
}

// resolve returns an error unless a link on the page from leads to a file, and to a heading if it has an anchor.
func resolve(root fs.FS, from, link string) error {
	file, anchor, _ := strings.Cut(link, "#")
	target := from
	if file != "" {
		target = path.Join(path.Dir(from), file)
	}
	if anchor == "" {
		_, err := fs.Stat(root, target)
		return err
	}
	text, err := fs.ReadFile(root, target)
	if err != nil {
		return err
	}
	prose := codeBlock.ReplaceAllString(string(text), "")
	for _, title := range heading.FindAllStringSubmatch(prose, -1) {
		if anchorOf(title[1]) == anchor {
			return nil
		}
	}
	return fmt.Errorf("%s has no such heading", target)
}

// anchorOf returns the anchor that GitHub gives a heading.
func anchorOf(title string) string {
	words := notInAnchor.ReplaceAllString(strings.ToLower(title), "")
	return strings.ReplaceAll(words, " ", "-")
}

// filesWith returns the files that have one of the extensions, outside hidden folders and installed packages.
func filesWith(t *testing.T, root fs.FS, extensions ...string) []string {
	t.Helper()
	var files []string
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		hidden := name != "." && strings.HasPrefix(path.Base(name), ".")
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (hidden || entry.Name() == "node_modules"):
			return fs.SkipDir
		case !entry.IsDir() && slices.Contains(extensions, path.Ext(name)):
			files = append(files, name)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if len(files) == 0 {
		t.Fatalf("found no file with the extensions %q", extensions)
	}
	return files
}

func readFile(t *testing.T, root fs.FS, name string) string {
	t.Helper()
	text, err := fs.ReadFile(root, name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
