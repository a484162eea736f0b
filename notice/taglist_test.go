package notice

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

func readAll(list io.Reader, column string) (users []string, err error) {
	err = readTagList(list, column, func(user string) error { users = append(users, user); return nil })
	return users, err
}

func utf16(order unicode.Endianness, bom unicode.BOMPolicy, text string) string {
	encoded, _ := unicode.UTF16(order, bom).NewEncoder().String(text)
	return encoded
}

func TestListsAsPeopleSaveThem(t *testing.T) {
	want := []string{"007", "张三", "auth0|5f7c"}
	for name, c := range map[string]struct{ list, column string }{
		"bare":                  {list: "007\n张三\nauth0|5f7c"},
		"BOM and CRLF":          {list: "\ufeffuser\r\n007\r\n张三\r\nauth0|5f7c\r\n"},
		"CR":                    {list: "007\r张三\rauth0|5f7c\r"},
		"UTF-16LE with tabs":    {list: utf16(unicode.LittleEndian, unicode.UseBOM, "name\tUID\r\nBond, J\t007\r\n\t张三\r\nA\tauth0|5f7c\r\n")},
		"UTF-16BE":              {list: utf16(unicode.BigEndian, unicode.UseBOM, "007\n张三\nauth0|5f7c\n")},
		"semicolons":            {list: "sep=;\nspent, EUR;User ID\n1,5;007\n2,5;张三\n;;\n3;auth0|5f7c\n"},
		"sep with no header":    {list: "sep=,\n007\n张三\nauth0|5f7c"},
		"quotes and spaces":     {list: "\"note\" , \"id\"\n\"a \"\"b\"\",\n\nc\" , \"007\"\n5\" disk,\u00a0张三 \n,\" auth0|5f7c\"\n"},
		"titles":                {list: "\"VIP\" export, May\nMade by Ann;;\n\nuser_id,name\n007,a\n张三,b\nauth0|5f7c,c\n"},
		"a wrapped header":      {list: "\"Full\nname\",user_id\na,007\nb,张三\nc,auth0|5f7c\n"},
		"an unnamed column":     {list: "user_id,name,\n007,a,note\n张三,b,\nauth0|5f7c,c,\n"},
		"a title as wide":       {list: "VIPs, May\nid,name\n007,a\n张三,b\nauth0|5f7c,c\n"},
		"an unclosed title":     {list: "\"VIPs\nid,name\n007,a\n张三,b\nauth0|5f7c,c\n"},
		"a role named user":     {list: "login,role\n007,admin\n张三,user\nauth0|5f7c,user\n", column: "login"},
		"a Markdown fence":      {list: "```csv\nid\n007\n张三\nauth0|5f7c\n```\n"},
		"a longer fence":        {list: "```` plaintext\n007\n张三\nauth0|5f7c\n````,,\n"},
		"a fence in a note":     {list: "note,id\n\"see\n```\nx\n```\",007\n```y```,张三\n,auth0|5f7c\n"},
		"blank rows":            {list: "\n\n007,,\n \t \n,,\n张三,,\nauth0|5f7c,,\n\n"},
		"a named column":        {list: "id,Login\n1,007\n2,张三\n3,auth0|5f7c\n", column: "LOGIN"},
		"joined files":          {list: "id,name\n007,a\n\ufeffid,name\n张三,b\nauth0|5f7c,c\n"},
		"zeros kept by formula": {list: "id\n=\"007\"\n张三\nauth0|5f7c\n"},
		"a lone username":       {list: "username\n007\n张三\nauth0|5f7c\n"},
		"a title above that":    {list: "VIPs in May\nUser Name\n007\n张三\nauth0|5f7c\n"},
		"psql":                  {list: "  user_id   \n------------\n 007\n 张三\n auth0|5f7c\n(3 rows)\n\n"},
		"psql with any header":  {list: " sub\n-----\n 007\n 张三\n auth0|5f7c\n(3 rows)\n"},
		"psql unaligned":        {list: "id\n007\n张三\nauth0|5f7c\n(3 rows)\n"},
		"Latin-1 elsewhere":     {list: "id,name\n007,Jos\xe9\n张三,b\nauth0|5f7c,c\n"},
	} {
		if got, err := readAll(iotest.OneByteReader(strings.NewReader(c.list)), c.column); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	if got, err := readAll(strings.NewReader("\"a,b\"\n\"c;\"\"d\"\"\"\n"), ""); err != nil || !slices.Equal(got, []string{"a,b", `c;"d"`}) {
		t.Errorf("got %q, %v", got, err)
	}
	meant := []string{"login", "username", "total", "1.0", "Ann Lee", "Total"}
	if got, err := readAll(strings.NewReader("=\"login\"\nusername\ntotal\n=\"1.0\"\nAnn Lee\n=\"Total\"\n"), ""); err != nil || !slices.Equal(got, meant) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAnUnreadableListNamesTheLineAndTheCause(t *testing.T) {
	for _, c := range []struct{ list, column, want string }{
		{list: "login,name\na,b\n", want: `none of the columns ["login", "name"]`},
		{list: "Export\nlogin;name\na;b\n", want: `line 2 has the columns ["login", "name"]`},
		{list: "login,role\nann,admin\nbob,user\ncy,admin\n", want: `line 3: "user" could be a header, or a value under the columns ["login", "role"]`},
		{list: "login;country\nann;ID\nbob;ID\n", want: `line 2: "ID" could be a header`},
		{list: "id,user_id\n1,a\n", want: `line 1: more than one of the columns ["id", "user_id"]`},
		{list: "id,name\n1,a\n", column: "login", want: `no column is named "login"; the columns seen are ["id", "name"]`},
		{list: "name,id\r\n\r\nBond, James,007\r\n", want: "line 3 has 3 cells, but the header has 2"},
		{list: "id\na\nb;c\n", want: "line 3 has 2 cells"},
		{list: "name,id\nAnn,\n", want: `line 2 has nothing in the column "id"`},
		{list: "a\n\"b\nc\n", want: "line 2: a double quote is never closed"},
		{list: "a\n\"b\"c\n", want: "line 2: text follows a closing double quote"},
		{list: "a\nJos\xe9\n", want: "line 2 is not UTF-8"},
		{list: utf16(unicode.LittleEndian, unicode.IgnoreBOM, "id,name\n"), want: "line 1 is not UTF-8, or UTF-16 with a byte order mark"},
		{list: "PK\x03\x04\x14\x00\x06\x00", want: "save the list as CSV"},
		{list: "1.23457E+17\n", want: "line 1: a spreadsheet has rounded"},
		{list: "a\n" + strings.Repeat("b", 129), want: "line 2: the user ID may be at most 128 bytes"},
		{list: "a\n" + strings.Repeat("b,", 1<<17), want: "line 2 is longer than 128 KiB"},
		{list: "id,spent\na,3\nb,4\nTotal,7\n", want: `line 4: "Total" looks like a total`},
		{list: "name,id\na,3\nb,4\nTOTAL:,2\n,\n", want: `line 4: "TOTAL:" looks like a total`},
		{list: "id,spent\na,3\nSubtotal,3\nb,4\n", want: `line 3: "Subtotal" looks like a total`},
		{list: "a\nb\nExported on 3 May\n", want: "line 3: \"Exported on 3 May\" looks like a total or a note"},
		{list: "VIPs in May\na\nb\n", want: `line 1: "VIPs in May" looks like a header or a title`},
		{list: "customer_id\na\n", want: `line 1: "customer_id" looks like a header`},
		{list: "id\n100234.0\n", want: `line 2: a spreadsheet has written the user ID as the number "100234.0"`},
		{list: "id;name\n100234,00;a\n", want: "line 2: a spreadsheet has written"},
		{list: "id\n\"100,234\"\n", want: "line 2: a spreadsheet has written"},
		{list: "id\na\n#N/A\n", want: `line 3: "#N/A" stands for a value that is missing`},
		{list: " id | name\n----+------\n a  | Ann\n(1 row)\n", want: "line 1: the table is drawn"},
		{list: "+-----+\n| sub |\n+-----+\n| a   |\n", want: "line 1: the table is drawn"},
		{list: "id|name\na|Ann\n", want: "line 1: the table is drawn"},
		{list: `{"add":["a"]}`, want: "Content-Type: application/json"},
	} {
		if _, err := readAll(strings.NewReader(c.list), c.column); !problem.Invalid.Is(err) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40q: got %v, want %s", c.list, err, c.want)
		}
	}
}

func TestASpoolGivesEachUserOnceInOrder(t *testing.T) {
	var s spool
	defer s.close()
	const users = 20_000
	for i := range 2 * users {
		if err := s.add(fmt.Sprintf("%0100d", i%users)); err != nil {
			t.Fatal(err)
		}
	}
	previous, count := userPosition{}, 0
	err := s.each(func(user string) error {
		at := userPosition{account.Slot(user), user}
		if at.Slot < previous.Slot || at.Slot == previous.Slot && user <= previous.After {
			return fmt.Errorf("%v follows %v", at, previous)
		}
		previous, count = at, count+1
		return nil
	})
	if err != nil || count != users || s.file == nil {
		t.Fatalf("got %d users from file %v: %v", count, s.file, err)
	}
}
