<?xml version="1.0" encoding="utf-8"?>
<!DOCTYPE KMYMONEY-FILE>
<KMYMONEY-FILE>
  <FILEINFO>
    <CREATION_DATE date="2020-01-01"/><LAST_MODIFIED_DATE date="2020-01-01"/><VERSION id="1"/><FIXVERSION id="5"/>
  </FILEINFO>
  <PAYEES count="1"><PAYEE id="P000001" name="Paper Mill"><ADDRESS/></PAYEE></PAYEES>
  <ACCOUNTS count="7">
    <ACCOUNT id="AStd::Asset" name="Asset" type="9" currency="USD" parentaccount="" opened="2020-01-01"><SUBACCOUNTS><SUBACCOUNT id="A000001"/></SUBACCOUNTS></ACCOUNT>
    <ACCOUNT id="AStd::Liability" name="Liability" type="10" currency="USD" parentaccount="" opened="2020-01-01"/>
    <ACCOUNT id="AStd::Expense" name="Expense" type="13" currency="USD" parentaccount="" opened="2020-01-01"><SUBACCOUNTS><SUBACCOUNT id="A000002"/></SUBACCOUNTS></ACCOUNT>
    <ACCOUNT id="AStd::Income" name="Income" type="12" currency="USD" parentaccount="" opened="2020-01-01"/>
    <ACCOUNT id="AStd::Equity" name="Equity" type="16" currency="USD" parentaccount="" opened="2020-01-01"/>
    <ACCOUNT id="A000001" name="Bank" type="1" currency="USD" parentaccount="AStd::Asset" opened="2020-01-01"/>
    <ACCOUNT id="A000002" name="Supplies" type="13" currency="USD" parentaccount="AStd::Expense" opened="2020-01-01"/>
  </ACCOUNTS>
  <KEYVALUEPAIRS><PAIR key="kmm-baseCurrency" value="USD"/></KEYVALUEPAIRS>
  <CURRENCIES count="1"><CURRENCY id="USD" name="US Dollar" symbol="$" type="3" saf="100" scf="100" pp="4"/></CURRENCIES>
</KMYMONEY-FILE>
