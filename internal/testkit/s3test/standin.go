package s3test

import (
	"bytes"
	"cmp"
	"crypto/md5"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A standIn serves the requests that the file devices make, with their conditions. It checks no signature.
type standIn struct {
	mu sync.Mutex
	// objects has each object by bucket/key. sorted has those names, or is nil after a change.
	objects map[string]object
	sorted  []string
}

type object struct {
	body     []byte
	etag     string
	modified time.Time
	header   http.Header
}

func (s *standIn) put(name string, body []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.store(name, body, nil)
}

// store keeps the headers that describe the object, and returns its ETag.
func (s *standIn) store(name string, body []byte, header http.Header) string {
	o := object{body, fmt.Sprintf(`"%x"`, md5.Sum(body)), time.Now().UTC(), header.Clone()}
	maps.DeleteFunc(o.header, func(name string, _ []string) bool {
		return name != "Content-Type" && !strings.HasPrefix(name, "X-Amz-Meta-")
	})
	s.objects[name] = o
	s.sorted = nil
	return o.etag
}

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	name := r.URL.Path[1:]
	bucket, key, _ := strings.Cut(name, "/")
	s.mu.Lock()
	defer s.mu.Unlock()
	o, exists := s.objects[name]
	ifMatch := r.Header.Get("If-Match")
	switch {
	case key == "" && r.Method == http.MethodGet:
		s.list(w, bucket, r.URL.Query())
	case key == "": // a bucket is made
	case exists && r.Header.Get("If-None-Match") == "*", exists && ifMatch != "" && ifMatch != o.etag:
		writeError(w, http.StatusPreconditionFailed, "PreconditionFailed")
	case r.Header.Get("X-Amz-Copy-Source") != "":
		s.copy(w, name, r.Header)
	case r.Method == http.MethodPut:
		w.Header().Set("ETag", s.store(name, body, r.Header))
	case r.Method == http.MethodDelete && (exists || ifMatch == ""):
		delete(s.objects, name)
		s.sorted = nil
		w.WriteHeader(http.StatusNoContent)
	case !exists:
		writeError(w, http.StatusNotFound, "NoSuchKey")
	default:
		maps.Copy(w.Header(), o.header)
		w.Header().Set("ETag", o.etag)
		http.ServeContent(w, r, "", o.modified, bytes.NewReader(o.body))
	}
}

func (s *standIn) copy(w http.ResponseWriter, name string, header http.Header) {
	from, _ := url.QueryUnescape(header.Get("X-Amz-Copy-Source"))
	source, exists := s.objects[from]
	switch {
	case !exists:
		writeError(w, http.StatusNotFound, "NoSuchKey")
	case cmp.Or(header.Get("X-Amz-Copy-Source-If-Match"), source.etag) != source.etag:
		writeError(w, http.StatusPreconditionFailed, "PreconditionFailed")
	default:
		if header.Get("X-Amz-Metadata-Directive") != "REPLACE" {
			header = source.header
		}
		etag := s.store(name, source.body, header)
		fmt.Fprintf(w, "<CopyObjectResult><ETag>%s</ETag></CopyObjectResult>", etag)
	}
}

// list always encodes the keys. A page's token is the last key or common prefix in it.
func (s *standIn) list(w io.Writer, bucket string, query url.Values) {
	if s.sorted == nil {
		s.sorted = slices.Sorted(maps.Keys(s.objects))
	}
	prefix := query.Get("prefix")
	room, _ := strconv.Atoi(cmp.Or(query.Get("max-keys"), "1000"))
	last, _ := url.QueryUnescape(query.Get("continuation-token"))
	first, _ := slices.BinarySearch(s.sorted, bucket+"/"+max(prefix, last))
	fmt.Fprint(w, "<ListBucketResult><EncodingType>url</EncodingType>")
	defer fmt.Fprint(w, "</ListBucketResult>")
	for _, name := range s.sorted[first:] {
		rest, matches := strings.CutPrefix(name, bucket+"/"+prefix)
		if !matches {
			return
		}
		key := prefix + rest
		subfolder, _, isNested := strings.Cut(rest, "/")
		isNested = isNested && query.Get("delimiter") == "/"
		if isNested {
			key = prefix + subfolder + "/"
		}
		o := s.objects[name]
		switch {
		case key == last:
			continue
		case room == 0:
			fmt.Fprintf(w, "<IsTruncated>true</IsTruncated><NextContinuationToken>%s</NextContinuationToken>", url.QueryEscape(last))
			return
		case isNested:
			fmt.Fprintf(w, "<CommonPrefixes><Prefix>%s</Prefix></CommonPrefixes>", url.QueryEscape(key))
		default:
			fmt.Fprintf(w, "<Contents><Key>%s</Key><ETag>%s</ETag><Size>%d</Size><LastModified>%s</LastModified></Contents>",
				url.QueryEscape(key), o.etag, len(o.body), o.modified.Format("2006-01-02T15:04:05.000Z"))
		}
		last = key
		room--
	}
}
