// Package cases has benchmarks that do other work when the variable CHANGED is set.
package cases

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"math/rand"
	"os"
	"regexp"
	"sort"
	"strconv"
	"strings"
	"testing"
)

var changed = os.Getenv("CHANGED") != ""
var sink int

func numbers(count int) []int {
	return rand.New(rand.NewSource(1)).Perm(count)
}

var work = map[string]func(size int) func(){
	"sha256": func(size int) func() {
		data := make([]byte, size)
		return func() { sink += int(sha256.Sum256(data)[0]) }
	},
	"crc32": func(size int) func() {
		data := make([]byte, size)
		return func() { sink += int(crc32.ChecksumIEEE(data)) }
	},
	"base64": func(size int) func() {
		data := make([]byte, size)
		return func() { sink += len(base64.StdEncoding.EncodeToString(data)) }
	},
	"sort": func(size int) func() {
		source, copied := numbers(size), make([]int, size)
		return func() { copy(copied, source); sort.Ints(copied) }
	},
	"map": func(size int) func() {
		keys := numbers(size)
		return func() {
			table := map[int]int{}
			for _, key := range keys {
				table[key]++
			}
			sink += len(table)
		}
	},
	"json": func(size int) func() {
		values := numbers(size)
		return func() { text, _ := json.Marshal(values); sink += len(text) }
	},
	"regexp": func(size int) func() {
		pattern, text := regexp.MustCompile(`[a-c]+\d`), strings.Repeat("ab ", size/3)
		return func() { sink += len(pattern.FindString(text)) }
	},
	"fields": func(size int) func() {
		text := strings.Repeat("some words ", size/11)
		return func() { sink += len(strings.Fields(text)) }
	},
	"upper": func(size int) func() {
		text := bytes.Repeat([]byte("a"), size)
		return func() { sink += len(bytes.ToUpper(text)) }
	},
	"format": func(size int) func() {
		values := numbers(size)
		return func() { sink += len(fmt.Sprint(values)) }
	},
}

// BenchmarkTwenty has twenty benchmarks, three of which do 5% more work when changed.
func BenchmarkTwenty(b *testing.B) {
	slower := map[string]bool{"sha256/1024": true, "sort/128": true, "json/1024": true}
	for _, kind := range strings.Fields("sha256 crc32 base64 sort map json regexp fields upper format") {
		for _, size := range []int{128, 1024} {
			name := fmt.Sprint(kind, "/", size)
			repeats := 20
			if changed && slower[name] {
				repeats = 21
			}
			b.Run(name, func(b *testing.B) {
				once := work[kind](size)
				for i := 0; i < b.N*repeats; i++ {
					once()
				}
			})
		}
	}
}

// BenchmarkMany has 2,000 benchmarks, three of which do 20% more work when changed.
func BenchmarkMany(b *testing.B) {
	for index := 0; index < 2000; index++ {
		repeats := 5
		if changed && index%700 == 500 {
			repeats = 6
		}
		b.Run(strconv.Itoa(index), func(b *testing.B) {
			once := work["sha256"](256)
			for i := 0; i < b.N*repeats; i++ {
				once()
			}
		})
	}
}

func either(b *testing.B, name string, before, after func()) {
	if changed {
		before = after
	}
	b.Run(name, func(b *testing.B) {
		for i := 0; i < b.N; i++ {
			before()
		}
	})
}

// BenchmarkReal has changes of the kinds that people make.
func BenchmarkReal(b *testing.B) {
	either(b, "number", func() { sink += len(strconv.Itoa(123456)) }, func() { sink += len(fmt.Sprintf("%d", 123456)) })
	source, copied := numbers(5000), make([]int, 5000)
	either(b, "sort",
		func() { copy(copied, source); sort.Sort(sort.IntSlice(copied)) },
		func() { copy(copied, source); sort.Stable(sort.IntSlice(copied)) })
	grow := func(capacity int) func() {
		return func() {
			values := make([]int, 0, capacity)
			for value := 0; value < 20000; value++ {
				values = append(values, value)
			}
			sink += len(values)
		}
	}
	either(b, "append", grow(20000), grow(0))
	table := make([]int, 1<<21)
	walk := func(step int) func() {
		return func() {
			for place := 0; place < 1<<15; place++ {
				table[(place*step)&(len(table)-1)]++
			}
		}
	}
	either(b, "cache", walk(9), walk(4099))
}
