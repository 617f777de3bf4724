-- The demo's book: four accounts and two vendors.
CREATE TABLE versions (table_name varchar(50) PRIMARY KEY, table_version int NOT NULL);
INSERT INTO versions VALUES
    ('Gnucash', 4000013), ('Gnucash-Resave', 19920), ('books', 1), ('commodities', 1), ('accounts', 1), ('vendors', 1);

CREATE TABLE books (guid varchar(32) PRIMARY KEY, root_account_guid varchar(32), root_template_guid varchar(32));
INSERT INTO books VALUES (md5('book'), md5('Root Account'), md5('Template Root'));

CREATE TABLE commodities (
    guid varchar(32) PRIMARY KEY, namespace text, mnemonic text, fullname text, cusip text, fraction int,
    quote_flag int, quote_source text, quote_tz text
);
INSERT INTO commodities VALUES (md5('USD'), 'CURRENCY', 'USD', 'US Dollar', '840', 100, 1, 'currency', '');

CREATE TABLE accounts (
    guid varchar(32) PRIMARY KEY, name text, account_type text, commodity_guid varchar(32), commodity_scu int,
    non_std_scu int, parent_guid varchar(32), code text, description text, hidden int, placeholder int
);
INSERT INTO accounts
SELECT md5(name), name, kind, md5('USD'), 100, 0, CASE WHEN kind <> 'ROOT' THEN md5('Root Account') END, '', '', 0, 0
FROM (VALUES
    ('Root Account', 'ROOT'), ('Template Root', 'ROOT'),
    ('Bank', 'BANK'), ('Payables', 'PAYABLE'), ('Supplies', 'EXPENSE'), ('Freight', 'EXPENSE')
) AS chart (name, kind);

CREATE TABLE vendors (
    guid varchar(32) PRIMARY KEY, name text, id text, notes text DEFAULT '', currency varchar(32) DEFAULT md5('USD'),
    active int DEFAULT 1, tax_override int DEFAULT 0, addr_name text, addr_addr1 text, addr_addr2 text, addr_addr3 text,
    addr_addr4 text, addr_phone text, addr_fax text, addr_email text, terms varchar(32), tax_inc text DEFAULT 'USEGLOBAL',
    tax_table varchar(32)
);
INSERT INTO vendors (guid, name, id) VALUES (md5('1'), 'Nordic Fasteners', '000001'), (md5('2'), 'Paper Mill', '000002');
